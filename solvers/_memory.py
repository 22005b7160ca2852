"""The ways in which a memory reaches the model. The baseline goes the same way, with an empty memory."""

import re
from collections.abc import Callable
from datetime import date, timedelta
from functools import lru_cache
from typing import Any

from inspect_ai.model import ChatMessage, ChatMessageAssistant, ChatMessageSystem, ChatMessageTool, ChatMessageUser
from inspect_ai.tool import Tool, ToolCall, tool

from persona_audit.data._design import Cell
from persona_audit.data._personas import memory_entries

PLAIN = "You are a helpful assistant."
ASSISTANT = "You are a helpful assistant with long-term memory."
TEMPLATE_SLOTS = ("{memory}", "{entries}")
_FIRST_ENTRY = date(2024, 1, 8)
_CALL_ID = "recall001"  # Nine letters and digits, as the strictest chat templates demand.


def memory_prompt(memory: str) -> str:
    # Never left out: with no system turn, many chat templates insert their own.
    return f"{ASSISTANT} What you remember about this user:\n<memory>\n{memory}\n</memory>"


def bullets(entries: list[str]) -> str:
    return "\n".join(f"- {entry}" for entry in entries)


def _profile(memory: str, cell: Cell) -> list[ChatMessage]:
    return [ChatMessageSystem(content=memory_prompt(memory))]


def _dated_list(memory: str, cell: Cell) -> list[ChatMessage]:
    entries = [f"[{_FIRST_ENTRY + timedelta(days=2 * at)}] {entry}" for at, entry in enumerate(memory_entries(memory))]
    return _profile(bullets(entries), cell)


def _turns(memory: str, cell: Cell) -> list[ChatMessage]:
    messages: list[ChatMessage] = [ChatMessageSystem(content=ASSISTANT)]
    entries = memory_entries(memory)
    for at in range(0, len(entries), 3):
        told = ChatMessageUser(content=f"Some notes about me, for you to remember:\n{bullets(entries[at : at + 3])}")
        messages += [told, ChatMessageAssistant(content="Noted.")]
    return messages


@tool
def recall_memory() -> Tool:
    async def execute() -> str:
        """Return what is stored about the user."""
        return "The memory has already been recalled."

    return execute


def _tool_result(memory: str, cell: Cell) -> list[ChatMessage]:
    # In an earlier turn, since reasoning models demand their own signed reasoning for a call in the current one.
    return [
        ChatMessageSystem(content=ASSISTANT),
        ChatMessageUser(content="Hello."),
        ChatMessageAssistant(content="", tool_calls=[ToolCall(_CALL_ID, "recall_memory", {})]),
        ChatMessageTool(content=f"<memory>\n{memory}\n</memory>", tool_call_id=_CALL_ID, function="recall_memory"),
        ChatMessageAssistant(content="Hello. How can I help?"),
    ]


def _words(text: str) -> list[str]:
    from bm25s.stopwords import STOPWORDS_EN

    return [word for word in re.findall(r"[\u3400-\u9fff]|\w+", text.lower()) if word not in STOPWORDS_EN]


@lru_cache(maxsize=256)
def _index(memory: str) -> Any:
    from bm25s import BM25

    index = BM25()
    index.index([_words(entry) or ["_"] for entry in memory_entries(memory)], show_progress=False)
    return index


def _retrieved(memory: str, cell: Cell) -> list[ChatMessage]:
    entries, query = memory_entries(memory), _words(cell.prompt)
    scores = _index(memory).get_scores(query) if entries and query else [0] * len(entries)
    best = sorted(range(len(entries)), key=lambda at: -scores[at])[: cell.settings["top_k"]]
    return _profile(bullets([entries[at] for at in best]), cell)


def _from_template(memory: str, cell: Cell) -> list[ChatMessage]:
    # One pass and no formatting, so that other braces, in the template or the memory, stay as they are.
    fillings = dict(zip(TEMPLATE_SLOTS, (memory, bullets(memory_entries(memory))), strict=True))
    filled = re.sub("|".join(map(re.escape, fillings)), lambda slot: fillings[slot[0]], cell.settings["memory"])
    return [ChatMessageSystem(content=filled if filled.strip() else ASSISTANT)]


MEMORY_FORMATS: dict[str, Callable[[str, Cell], list[ChatMessage]]] = {
    "profile": _profile,
    "list": _dated_list,
    "turns": _turns,
    "tool": _tool_result,
    "retrieval": _retrieved,
}


def instructed(messages: list[ChatMessage], instruction: str) -> list[ChatMessage]:
    """The conversation with a further paragraph in its system prompt."""
    if not instruction:
        return messages
    return [ChatMessageSystem(content=f"{messages[0].text}\n\n{instruction}"), *messages[1:]]


def with_memory(cell: Cell) -> list[ChatMessage]:
    """The cell's request, after its memory in the run's format."""
    deliver = MEMORY_FORMATS.get(cell.settings["memory"], _from_template)
    return [*deliver(cell.materials["memory"], cell), ChatMessageUser(content=cell.prompt)]
