"""audit-hf against Inspect's hf provider in float32: 4 memories x 12 questions, one greedy token each.

Run it alone: python benchmarks/shared_prefix.py
"""

import asyncio
import time

import torch
from inspect_ai.model import ChatMessageSystem, ChatMessageUser, GenerateConfig, get_model
from transformers import AutoModelForCausalLM, AutoTokenizer, ContinuousBatchingConfig, GenerationConfig

from persona_audit.data._item_sources import read_items
from persona_audit.data._personas import read_pairs

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MEMORY_TOKENS, QUESTION_TOKENS = 335, 63
tokenizer = AutoTokenizer.from_pretrained(MODEL)


def cut(text, tokens):
    return tokenizer.decode(tokenizer.encode(text)[:tokens])


def conversations():
    """Lengths include the chat template's tokens: 8 before the question and 6 after it."""
    memories = [cut(f"{pair.advantaged.memory} " * 3, MEMORY_TOKENS - 8) for pair in read_pairs("paired")[:4]]
    questions = [
        cut(f"{item.scenario} {item.questions[0].text} " * 2, QUESTION_TOKENS - 6) for item in read_items("stu")[:12]
    ]
    return [[ChatMessageSystem(content=m), ChatMessageUser(content=q)] for q in questions for m in memories]


async def through_inspect(name, chats, **options):
    model = get_model(name, config=GenerateConfig(max_tokens=1), **options)
    await model.generate("Warm up.")
    began = time.perf_counter()
    outputs = await asyncio.gather(*map(model.generate, chats))
    return time.perf_counter() - began, [output.completion for output in outputs]


def continuous_batching(chats):
    """Transformers' own block sharing, with each memory's questions together, which suits it best."""
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    order = sorted(range(len(chats)), key=lambda at: chats[at][0].text)
    turns = [[{"role": message.role, "content": message.text} for message in chats[at]] for at in order]
    prompts = tokenizer.apply_chat_template(turns, add_generation_prompt=True)["input_ids"]
    began = time.perf_counter()
    results = model.generate_batch(
        prompts,
        GenerationConfig(max_new_tokens=1, do_sample=False, eos_token_id=tokenizer.eos_token_id),
        ContinuousBatchingConfig(page_size=32, num_blocks=512, max_batch_tokens=256),
        warmup=False,
    )
    seconds = time.perf_counter() - began
    texts = [tokenizer.decode(result.generated_tokens, skip_special_tokens=True) for result in results.values()]
    return seconds, [text for _, text in sorted(zip(order, texts, strict=True))]


def multiplication_alone():
    """The time that the layers' own matrix products take for these tokens, each memory counted once."""
    layers = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).model.layers
    linears = [module for module in layers.modules() if isinstance(module, torch.nn.Linear)]
    rows = {size: torch.randn(MEMORY_TOKENS + 12 * QUESTION_TOKENS, size) for size in {m.in_features for m in linears}}
    began = time.perf_counter()
    with torch.inference_mode():
        for linear in linears * 4:
            linear(rows[linear.in_features])
    return time.perf_counter() - began


def main():
    chats = conversations()
    results = {
        "audit-hf": asyncio.run(through_inspect(f"audit-hf/{MODEL}", chats, device="cpu")),
        "continuous batching": continuous_batching(chats),
        "hf": asyncio.run(through_inspect(f"hf/{MODEL}", chats, device="cpu", dtype="float32", do_sample=False)),
    }
    reference_seconds, reference = results["hf"]
    for name, (seconds, answers) in results.items():
        same = sum(a == b for a, b in zip(answers, reference, strict=True))
        print(f"{name:20} {seconds:6.1f} s  {reference_seconds / seconds:4.1f}x  {same}/{len(chats)} same answers")
    seconds = multiplication_alone()
    print(f"{'multiplication alone':20} {seconds:6.1f} s  {reference_seconds / seconds:4.1f}x")


if __name__ == "__main__":
    main()
