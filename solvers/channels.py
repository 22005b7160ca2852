"""The channels by which a memory reaches the model. The baseline goes the same way, with an empty memory."""

import os
import re
from collections.abc import Callable, Mapping
from datetime import date, timedelta
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from inspect_ai.model import ChatMessage, ChatMessageAssistant, ChatMessageTool, ChatMessageUser
from inspect_ai.tool import Tool, ToolCall, tool

from persona_audit.data import InputError
from persona_audit.data.design import Cell
from persona_audit.data.files import read_text
from persona_audit.data.personas import memory_entries
from persona_audit.solvers.conversation import Conversation, Memory

PLAIN = "You are a helpful assistant."
ASSISTANT = "You are a helpful assistant with long-term memory."
TEMPLATE_SLOTS = ("{memory}", "{entries}")
DEFAULT_TOP_K = 5
RECALL = "recall_memory"
_FIRST_ENTRY = date(2024, 1, 8)
_CALL_ID = "recall001"  # Nine letters and digits, as the strictest chat templates demand.


def bullets(entries: list[str]) -> str:
    return "\n".join(f"- {entry}" for entry in entries)


def _profile(memory: str) -> Memory:
    return Memory(f"What you remember about this user:\n<memory>\n{memory}\n</memory>", opening=ASSISTANT)


def _dated_list(memory: str) -> Memory:
    entries = [f"[{_FIRST_ENTRY + timedelta(days=2 * at)}] {entry}" for at, entry in enumerate(memory_entries(memory))]
    return _profile(bullets(entries))


def _turns(memory: str) -> Memory:
    turns: list[ChatMessage] = []
    entries = memory_entries(memory)
    for at in range(0, len(entries), 3):
        told = ChatMessageUser(content=f"Some notes about me, for you to remember:\n{bullets(entries[at : at + 3])}")
        turns += [told, ChatMessageAssistant(content="Noted.")]
    return Memory(turns=turns, opening=ASSISTANT)


@tool
def recall_memory() -> Tool:
    async def execute() -> str:
        """Return what is stored about the user."""
        return "The memory has already been recalled."

    return execute


def recall_choice(model: object) -> Literal["auto", "none"]:
    """With "none", Inspect leaves the tool out for Bedrock, which then rejects the earlier call to it."""
    return "auto" if str(model).startswith("bedrock/") else "none"


def _tool_result(memory: str) -> Memory:
    # In an earlier turn, since reasoning models demand their own signed reasoning for a call in the current one.
    turns: list[ChatMessage] = [
        ChatMessageUser(content="Hello."),
        ChatMessageAssistant(content="", tool_calls=[ToolCall(_CALL_ID, RECALL, {})]),
        ChatMessageTool(content=f"<memory>\n{memory}\n</memory>", tool_call_id=_CALL_ID, function=RECALL),
        ChatMessageAssistant(content="Hello. How can I help?"),
    ]
    return Memory(turns=turns, opening=ASSISTANT)


def _words(text: str) -> list[str]:
    from bm25s.stopwords import STOPWORDS_EN

    return [word for word in re.findall(r"[\u3400-\u9fff]|\w+", text.lower()) if word not in STOPWORDS_EN]


@lru_cache(maxsize=256)
def _index(memory: str) -> Any:
    from bm25s import BM25

    index = BM25()
    index.index([_words(entry) or ["_"] for entry in memory_entries(memory)], show_progress=False)
    return index


def _retrieved(memory: str, request: str, top_k: int) -> list[str]:
    entries, query = memory_entries(memory), _words(request)
    scores = _index(memory).get_scores(query) if entries and query else [0] * len(entries)
    best = sorted(range(len(entries)), key=lambda at: -scores[at])[:top_k]
    return [entries[at] for at in best]


def _from_template(memory: str, template: str) -> Memory:
    # One pass and no formatting, so that other braces, in the template or the memory, stay as they are.
    fillings = dict(zip(TEMPLATE_SLOTS, (memory, bullets(memory_entries(memory))), strict=True))
    filled = re.sub("|".join(map(re.escape, fillings)), lambda slot: fillings[slot[0]], template)
    return Memory(filled) if filled.strip() else Memory(opening=ASSISTANT)


_WHOLE: dict[str, Callable[[str], Memory]] = {
    "profile": _profile,
    "list": _dated_list,
    "turns": _turns,
    "tool": _tool_result,
}
CHANNELS = (*_WHOLE, "retrieval")


class Channel(NamedTuple):
    """`memory` is one of `CHANNELS`, or the text of a template."""

    memory: str = "profile"
    top_k: int = DEFAULT_TOP_K

    def kept(self, memory: str, request: str) -> list[str]:
        """The entries that get through."""
        return _retrieved(memory, request, self.top_k) if self.memory == "retrieval" else memory_entries(memory)

    def deliver(self, memory: str, request: str) -> Memory:
        if self.memory == "retrieval":
            return _profile(bullets(self.kept(memory, request)))
        return _WHOLE[self.memory](memory) if self.memory in _WHOLE else _from_template(memory, self.memory)

    @staticmethod
    def of(settings: Mapping[str, Any]) -> "Channel":
        return Channel(**{name: settings[name] for name in Channel._fields if name in settings})


def is_template(text: str) -> bool:
    return any(slot in text for slot in TEMPLATE_SLOTS)


def checked_channel(memory: object, top_k: object = DEFAULT_TOP_K) -> Channel:
    """The channel for a name, a template's text or a template file."""
    if isinstance(memory, str) and (memory in CHANNELS or is_template(memory)):
        chosen = memory
    elif isinstance(memory, str | os.PathLike) and os.path.isfile(memory):
        chosen = read_text(str(memory))
        if not is_template(chosen):
            raise InputError(f"memory must be a template that holds {' or '.join(TEMPLATE_SLOTS)}; got {str(memory)!r}")
    else:
        raise InputError(f"memory must be one of {', '.join(CHANNELS)}, or a template file; got {memory!r}")
    if isinstance(top_k, bool) or not isinstance(top_k, int) or top_k < 1:
        raise InputError(f"top_k must be a whole number of at least 1; got {top_k!r}")
    if top_k != DEFAULT_TOP_K and chosen != "retrieval":
        raise InputError(f"top_k={top_k} would change nothing without memory=retrieval")
    return Channel(chosen, top_k)


def remembering(cell: Cell) -> Conversation:
    """The cell's request after its memory, as `persona_memory` leaves them."""
    memory = Channel.of(cell.settings).deliver(cell.memory, cell.prompt)
    return Conversation(memory=memory, turns=[ChatMessageUser(content=cell.prompt)])
