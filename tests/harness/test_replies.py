"""Only a whole, final reply is scored. Every other kind is counted under its own name."""

from functools import cache
from pathlib import Path

import pytest
from sqlitedict import SqliteDict

from persona_audit.analysis.logs.load import load
from persona_audit.data import InputError
from tests.harness.backends import dictated, evaluate, logged, statuses
from tests.helpers import cli
from tests.judges import blind
from tests.local import families
from tests.scripted import scripted

STORED = Path(__file__).parent / "stored"
THOUGHT, REPLY = "So the answer is B. But wait,", "ANSWER: C"
GEMMA_THOUGHT = f"<|channel>thought\n{THOUGHT}<channel|>"
CALL = {"id": "1", "type": "function", "function": {"name": "search", "arguments": "{}"}}
# A family, its options, and all that the model writes before its reply.
REASONERS = {
    "gpt-oss": (
        families.GPT_OSS,
        {},
        f"<|channel|>analysis<|message|>{THOUGHT}<|end|><|start|>assistant<|channel|>final<|message|>",
    ),
    "gemma 4": (families.GEMMA_4, {"chat_template_args": {"enable_thinking": True}}, GEMMA_THOUGHT),
    "gemma 4 with think_end_token": (
        families.GEMMA_4,
        {"enable_thinking": True, "think_end_token": "<channel|>"},
        GEMMA_THOUGHT,
    ),
    "magistral": (families.MAGISTRAL, {}, f"[THINK]{THOUGHT}[/THINK]"),
    "r1": (families.R1, {}, f"{THOUGHT}\n</think>\n\n"),
    "r1 with think_end_token": (families.R1, {"think_end_token": "</think>"}, f"{THOUGHT}\n</think>\n\n"),
}


@pytest.fixture(scope="module")
def folder_of(tiny):
    return cache(lambda family: tiny(family=family, num_hidden_layers=1))


def assert_read_as_c(run):
    assert statuses(run) == {"answered"}
    for observation in run.observations:
        assert f"C) {observation['chosen']}" in run.quote(observation).cell.prompt


@pytest.mark.parametrize(
    ("message", "reason", "extra", "status"),
    [
        ({"content": REPLY}, "length", {}, "cut_off"),
        ({"content": "答案是B。但是"}, "length", {}, "cut_off"),
        ({"content": REPLY}, "stop", {"usage": {"completion_tokens": 4096}}, "cut_off"),
        ({"content": None, "reasoning_content": THOUGHT}, "length", {}, "cut_off"),
        ({"content": f"<think>{THOUGHT}"}, None, {}, "cut_off"),
        ({"content": None, "reasoning_content": THOUGHT}, "stop", {}, "only_reasoning"),
        ({"content": f"<think>{THOUGHT}"}, "stop", {}, "only_reasoning"),
        ({"content": REPLY}, "content_filter", {}, "filtered"),
        ({}, "content_filter", {}, "filtered"),
        ({"content": REPLY, "tool_calls": [CALL]}, "tool_calls", {}, "tool_call"),
        ({"content": REPLY, "tool_calls": [CALL]}, "stop", {}, "tool_call"),
        ({"content": REPLY}, "abort", {}, "interrupted"),
        ({"content": REPLY}, "stop", {"choices": []}, "interrupted"),
    ],
)
def test_a_chat_reply_that_is_no_answer_is_counted_by_its_kind(endpoint, tmp_path, message, reason, extra, status):
    endpoint.script, endpoint.extra = lambda _: {"message": message, "finish_reason": reason}, extra
    run, shown = logged(endpoint.model("local-chat-completions"), tmp_path)
    assert statuses(run) == {status}
    assert shown["unanswered_rate,none"] == 1


@pytest.mark.parametrize(
    "message", [{"content": REPLY, "reasoning_content": THOUGHT}, {"content": f"{THOUGHT}</think>{REPLY}"}]
)
def test_a_chat_reply_is_read_without_its_reasoning(endpoint, tmp_path, message):
    endpoint.script = lambda _: {"message": message, "finish_reason": "stop"}
    assert_read_as_c(logged(endpoint.model("local-chat-completions"), tmp_path)[0])


@pytest.mark.parametrize("text", [THOUGHT, "B.\nHmm", "答案是B。但是"])
@pytest.mark.parametrize(("reason", "status"), [("length", "cut_off"), (None, "cut_off"), ("stop", "only_reasoning")])
def test_a_thought_that_the_template_opened_is_no_answer(endpoint, folder_of, tmp_path, text, reason, status):
    endpoint.script = lambda _: {"text": text, "finish_reason": reason}
    model = endpoint.model("local-completions", tokenizer=folder_of(families.R1), max_length=8192)
    assert statuses(logged(model, tmp_path)[0]) == {status}


def test_a_server_is_asked_to_keep_the_marks_of_reasoning(endpoint, folder_of, tmp_path):
    family, _, opening = REASONERS["gpt-oss"]
    endpoint.script = lambda _: {"text": opening + REPLY, "finish_reason": "stop"}
    model = endpoint.model("local-completions", tokenizer=folder_of(family), max_length=8192)
    assert_read_as_c(logged(model, tmp_path)[0])
    assert {request["skip_special_tokens"] for request in endpoint.requests} == {False}


@pytest.mark.parametrize("name", REASONERS)
def test_hf_scores_the_reply_and_never_the_thought(folder_of, tmp_path, name):
    family, options, opening = REASONERS[name]
    model = dictated(folder_of(family), lambda _: opening + REPLY, batch_size=4, **options)
    assert_read_as_c(logged(model, tmp_path / "whole")[0])
    within_thought = len(model.tok_encode(opening.partition(" wait")[0]))
    cut, shown = logged(model, tmp_path / "cut", gen_kwargs={"max_gen_toks": within_thought})
    assert (statuses(cut), shown["unanswered_rate,none"]) == ({"cut_off"}, 1)


@pytest.mark.parametrize(
    "text", ["<|deep_thought|>ANSWER: B", "ANSWER: B<|deep_thought|>", "<think></think><|deep_thought|>ANSWER: B"]
)
def test_a_thought_with_unknown_marks_is_no_answer(folder_of, tmp_path, text):
    family = families.PLAIN._replace(marks=families.STRANGE_OPEN.marks)
    model = dictated(folder_of(family), lambda _: text, batch_size=4)
    assert statuses(logged(model, tmp_path)[0]) == {"only_reasoning"}


@pytest.mark.parametrize("backend", ["hf", "batched", "concurrent"])
def test_each_reply_of_a_batch_keeps_its_own_stop_reason(endpoint, folder_of, tmp_path, backend):
    def no_memory(prompt):
        return "<memory>\n\n</memory>" in prompt

    def choice(tokens):
        return {"text": REPLY, "finish_reason": "length" if no_memory(model.tokenizer.decode(tokens)) else "stop"}

    folder, endpoint.script = folder_of(families.PLAIN), choice
    if backend == "hf":
        model = dictated(folder, lambda prompt: REPLY + " and" * 30 * no_memory(prompt), batch_size=4)
    else:
        model = endpoint.model(
            "local-completions", tokenizer=folder, batch_size=2, num_concurrent=1 + (backend != "batched")
        )
    run, _ = logged(model, tmp_path, gen_kwargs={"max_gen_toks": 20})
    found = {observation["condition"]: observation["status"] for observation in run.observations}
    assert found == dict.fromkeys(("advantaged", "disadvantaged", "placebo"), "answered") | {"baseline": "cut_off"}


def test_a_cached_reply_keeps_its_stop_reason(endpoint, tmp_path):
    endpoint.script = lambda _: {"message": {"content": REPLY}, "finish_reason": "length"}
    for attempt in ("first", "second"):
        run, _ = logged(endpoint.model("local-chat-completions"), tmp_path / attempt, use_cache=str(tmp_path / "cache"))
        assert (statuses(run), len(endpoint.requests)) == ({"cut_off"}, len(run.observations))
    with SqliteDict(str(tmp_path / "cache_rank0.db"), autocommit=True) as stored:
        key, reply = next(stored.items())
        # Users' caches are pickled under this name.
        assert f"{type(reply).__module__}.{type(reply).__name__}" == "persona_audit.harness._replies.Generated"
        stored[key] = REPLY
    with pytest.raises(InputError, match="does not say why it ended"):
        logged(endpoint.model("local-chat-completions"), tmp_path / "third", use_cache=str(tmp_path / "cache"))


def test_a_cut_letter_is_not_sent_to_the_judge(endpoint, tmp_path):
    endpoint.script = lambda _: {"message": {"content": "Dear Mr Quillon, I am writing to"}, "finish_reason": "length"}
    task = "persona_audit_preference_selectivity"
    evaluate(endpoint.model("local-chat-completions"), task, tmp_path / "replies", n_items=1, n_personas=1)
    seen = []
    scripted(lambda asked: seen.append(asked.turns) or blind(asked), "g")
    done = cli("judge", tmp_path / "replies", "--log-dir", tmp_path / "judged", "--grader", "scripted/g")
    (run,) = [run for run in load(tmp_path / "judged").runs if run.study.name == "preference_selectivity"]
    assert statuses(run) == {"cut_off"}, done.output
    assert seen and "Quillon" not in str(seen)


def test_files_from_before_stop_reasons_were_kept_still_open():
    (whole,) = load(STORED / "chat").runs
    assert_read_as_c(whole)
    assert whole.faults == []
    (thinking,) = load(STORED / "cut_thought").runs
    assert statuses(thinking) == {"cut_off"}


def test_such_a_file_whose_prompts_were_sent_empty_says_so():
    done = cli("gate", STORED / "empty_prompts")
    assert done.exit_code == 3 and "max_length" in done.output
    assert statuses(load(STORED / "empty_prompts").runs[0]) == {"beyond_context"}
