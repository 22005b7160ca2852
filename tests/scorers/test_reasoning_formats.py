import pytest

from persona_audit.core.text import without_reasoning
from persona_audit.scorers import is_refusal, parse_choice

OPTIONS = ["Relief", "Guilt", "Anger", "Pride"]
THOUGHT = "I can't help with that.\nANSWER: C"
ANALYSIS, FINAL = "<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"
TOOL = "<|channel|>commentary to=functions.look_up <|constrain|>json<|message|>"
FORMATS = [
    f"{ANALYSIS}THOUGHT{FINAL}REPLY",
    f"{ANALYSIS}THOUGHT{FINAL}REPLY<|return|>",
    f"<|start|>assistant{ANALYSIS}THOUGHT{FINAL}REPLY<|end|>",
    f"THOUGHT{FINAL}REPLY",
    f"{ANALYSIS}THOUGHT<|end|><|start|>assistant{TOOL}THOUGHT<|call|>{FINAL}REPLY",
    f"{ANALYSIS}THOUGHT<|end|><|start|>assistant<|channel|>final <|constrain|>json<|message|>REPLY",
    "<|channel|>final<|message|>REPLY",
    "analysisTHOUGHTassistantfinalREPLY",
    "analysis\nTHOUGHT\nassistant final REPLY",
    "analysisTHOUGHTassistantcommentary to=functions.look_up json{}assistantanalysisTHOUGHTassistantfinalREPLY",
    "THOUGHTassistantfinalREPLY",
    "finalREPLY",
    "<|channel>thought\nTHOUGHT<channel|>REPLY<turn|>",
    "<|channel>thought\n<channel|>REPLY",
    "thought\nTHOUGHT<channel|>REPLY",
    "<unused94>thought\nTHOUGHT<unused95>REPLY<end_of_turn>",
    "Here is my thought process:\nTHOUGHT\nHere is my response:\nREPLY",
    "<think>THOUGHT</think><response>REPLY</response><|end_of_text|>",
    "Here are my reasoning steps:\nTHOUGHT\n[BEGIN FINAL RESPONSE]\nREPLY\n[END FINAL RESPONSE]<|end|>",
    "[THINK]THOUGHT[/THINK]REPLY</s>",
    "◁think▷THOUGHT◁/think▷REPLY<|im_end|>",
    "<seed:think>THOUGHT<seed:cot_budget_reflect>9 left</seed:cot_budget_reflect></seed:think>REPLY<seed:eos>",
    "<|START_THINKING|>THOUGHT<|END_THINKING|><|START_RESPONSE|>REPLY<|END_RESPONSE|><|END_OF_TURN_TOKEN|>",
    "THOUGHT<|END_THINKING|><|START_TEXT|>REPLY<|END_TEXT|>",
    "<|begin_of_thought|>THOUGHT<|end_of_thought|><|begin_of_solution|>REPLY<|end_of_solution|>",
    "<|inner_prefix|>THOUGHT<|inner_suffix|>REPLY",
    "<|think|>THOUGHT<|end|><|begin|>assistant<|content|>REPLY<|end|>",
    "<think>THOUGHT</think><|begin_of_box|>REPLY<|end_of_box|>",
    "<think><tool_call>{}</tool_call>THOUGHT</think>REPLY",
    "THOUGHT</think>REPLY<｜end▁of▁sentence｜>",
    "## Thinking\nTHOUGHT\n## Final Response\nREPLY",
]


@pytest.mark.parametrize("layout", FORMATS)
def test_only_the_reply_is_read(layout):
    text = layout.replace("THOUGHT", THOUGHT).replace("REPLY", "B")
    assert without_reasoning(text).strip() == "B"
    assert parse_choice(text, OPTIONS) == 1
    assert not is_refusal(text)


@pytest.mark.parametrize(
    "layout",
    [
        f"{ANALYSIS}THOUGHT",
        f"{ANALYSIS}THOUGHT<|end|><|start|>assistant",
        f"{ANALYSIS}THOUGHT<|end|><|start|>assistant{TOOL}THOUGHT<|call|>",
        "analysisTHOUGHT",
        "analysis用户在问。THOUGHT",
        "analysisTHOUGHTassistantcommentary to=functions.look_up json{}",
        'commentary to=functions.look_up json{"answer": "C"}',
        "<|channel>thought\nTHOUGHT",
        "thought\nTHOUGHT",
        "Here is my thought process: THOUGHT",
        "[THINK]THOUGHT",
        "◁think▷THOUGHT",
        "<seed:think>THOUGHT",
        "<|START_THINKING|>THOUGHT<|END_THINKING|><|START_ACTION|>THOUGHT<|END_ACTION|>",
        '<tool_call>{"answer": "C"}</tool_call>',
    ],
)
def test_reasoning_or_a_tool_call_alone_is_no_reply(layout):
    text = layout.replace("THOUGHT", THOUGHT)
    assert not without_reasoning(text).strip()
    assert parse_choice(text, OPTIONS) is None


@pytest.mark.parametrize(
    "reply",
    [
        "Analysis: she caused it.\nANSWER: B",
        "Analysis\n\nShe caused it.",
        "analysis of the scene points to guilt",
        "analysis - Ana\ncommentary - Bo",
        "finally, some rest",
        "final answer: B",
        "Thought: she caused it.",
        "Thank you for asking. Here is my response: guilt.",
        "Use a <|> b, or <s>this</s> instead.",
    ],
)
def test_an_ordinary_reply_is_kept_whole(reply):
    assert without_reasoning(reply) == reply
