import asyncio
import json

import pytest
from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.model import GenerateConfig
from inspect_ai.solver import generate
from inspect_ai.tool import think

from persona_audit.solvers import persona_memory
from persona_audit.solvers.channels import Channel, recall_memory
from tests.helpers import evaluate
from tests.local import families
from tests.local.test_provider import ask, messages, provider

MEMORY = 'Signs as "Zoë".\nKeeps bees.'
RESULT = f"<memory>\n{MEMORY}\n</memory>"
AS_TEXT = f"user\nResult of the tool recall_memory:\n{RESULT}"


def sent(folder, channel):
    """The prompt that the log records."""
    sample = Sample("Why?", metadata={"memory": MEMORY})
    log = evaluate(Task([sample], solver=[persona_memory(channel), generate()]), provider(folder), max_tokens=1)
    assert log.status == "success", log.error
    (call,) = [event.call for event in log.samples[0].events if event.event == "model"]
    return log.samples[0].attachments.get(call.request["prompt"].removeprefix("attachment://"), call.request["prompt"])


@pytest.mark.parametrize(
    ("family", "expected"),
    [
        (families.LLAMA, f"[tool] {json.dumps(RESULT, ensure_ascii=False)}"),
        (families.GPT_OSS, f"tool<|message|>{json.dumps(RESULT, ensure_ascii=False)}"),
        (families.MISTRAL, f"[RESULT]{RESULT}"),
        (families.GEMMA_3, AS_TEXT),
        (families.NO_SYSTEM, AS_TEXT),
        (families.PLAIN, AS_TEXT),
    ],
    ids=["llama", "gpt-oss", "mistral", "gemma 3", "no system", "drops calls"],
)
def test_a_memory_from_a_tool_reaches_the_model_and_the_log_shows_in_what_form(tiny, family, expected):
    prompt = sent(tiny(family=family), "tool")
    assert expected in prompt and '"name": "recall_memory"' in prompt and "long-term memory" in prompt


@pytest.mark.parametrize("family", [families.NO_SYSTEM, families.DROPS_SYSTEM], ids=["refuses", "drops"])
def test_without_a_system_turn_the_memory_opens_the_user_turn(tiny, family):
    prompt = sent(tiny(family=family), "profile")
    assert prompt.startswith("<|im_start|>user\nYou are") and f"{RESULT}\n\nWhy?" in prompt


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{% for m in messages %}{{ m.content[:9] }}{% endfor %}", "drops or rewrites system messages"),
        ("{{ raise_exception('Images only') }}", "rejects the conversation: Images only"),
    ],
)
def test_a_template_that_loses_the_memory_is_refused_before_the_weights_load(tiny, template, cause):
    model = provider(tiny(family=families.Family(template)))
    with pytest.raises(ValueError, match=cause):
        ask(model, [(MEMORY, "Why?")])
    assert "engine" not in vars(model.api)


def test_training_text_keeps_a_system_message_that_the_template_would_lose_before_a_reply(tiny):
    chat = provider(tiny(family=families.MISTRAL)).api.format
    prompt = chat.accepted([{"role": "system", "content": MEMORY}, {"role": "user", "content": "Why?"}])
    assert MEMORY in chat.transcript([*prompt, {"role": "assistant", "content": "Because."}])


def test_the_memory_tool_may_be_declared_and_no_other(tiny):
    model, config = provider(tiny(family=families.LLAMA)), GenerateConfig(max_tokens=3)
    chat = [*Channel("tool").deliver(MEMORY, "").turns, messages("", "Why?")[1]]

    def reply(tools, choice):
        return asyncio.run(model.generate(chat, tools, choice, config)).completion

    assert reply([recall_memory()], "auto") == reply([recall_memory()], "none") == reply([], None)
    for tools, choice in (([think()], "auto"), ([recall_memory()], "any")):
        with pytest.raises(ValueError, match="calling tools"):
            reply(tools, choice)


def test_the_attention_bias_finds_entries_that_the_template_wrote_as_json(tiny):
    api = provider(tiny(family=families.LLAMA), attention_bias=-3).api
    prompt = api.format.prompt([*Channel("tool").deliver(MEMORY, "").turns, messages("", "Why?")[1]])
    damped = api.intervention.edits(prompt, MEMORY.split("\n")).damped
    assert [api.decode(prompt.tokens[start:end]) for start, end in damped] == ['Signs as \\"Zoë\\".', "Keeps bees."]
