"""From Inspect's messages to the tokens of a prompt."""

from collections.abc import Sequence
from dataclasses import dataclass
from logging import getLogger
from typing import Any

from inspect_ai.model import ChatMessage

from persona_audit.data import InputError
from persona_audit.inspect_internals import warn_once
from persona_audit.local.provider._reasoning import path_to_answer
from persona_audit.local.provider._template import REQUEST, Template
from persona_audit.local.provider._turns import (
    Turn,
    first_lost,
    turn_from,
    with_system_in_user_turn,
    with_tools_as_text,
)

logger = getLogger(__name__)


@dataclass(frozen=True)
class Prompt:
    """A rendered conversation.

    Attributes:
        shared: How many of its tokens come before the last message's own text.
        ending: What the template wrote after that text.
    """

    text: str
    tokens: list[int]
    shared: int
    ending: str = ""


class ChatFormat:
    """Applies a tokenizer's chat template, or plain paragraphs for a base model."""

    def __init__(self, tokenizer: Any, chat: bool, enable_thinking: bool | None) -> None:
        self.tokenizer, self.template = tokenizer, Template(tokenizer, chat)
        self.chat = self.template.chat
        self.options: dict[str, Any] = {} if enable_thinking is None else {"enable_thinking": enable_thinking}
        if enable_thinking is not None and not isinstance(enable_thinking, bool):
            raise InputError(f"enable_thinking must be true or false; got {enable_thinking!r}")
        unmet = enable_thinking not in (None, self.template.mentions_reasoning)
        if unmet and not self.template.heeds("enable_thinking", True, False):
            raise InputError("this model's chat template ignores enable_thinking; leave it out")

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=not self.chat, verbose=False).input_ids)

    def prompt(self, messages: Sequence[ChatMessage], lead: str | None = None, effort: str | None = None) -> Prompt:
        """The prompt for the next reply. With a `lead`, the final answer has begun with it, without thinking."""
        options = (self.options if lead is None else {"enable_thinking": False}) | self._effort(effort)
        *earlier, last = map(turn_from, messages)
        turns = self._in_form([*earlier, last], self.template.takes_system)
        text = self.template.render(turns, **options)
        if lost := first_lost(turns, text):
            raise InputError(f"this model's chat template drops or rewrites {lost}")
        any_request = self._in_form([*earlier, last | {"content": REQUEST}], self.template.takes_system)
        frame = self.template.render(any_request, **options)
        ending = frame.rpartition(REQUEST)[2] if REQUEST in frame else ""
        if lead is not None:
            path = path_to_answer(self.template, ending)
            # A space belongs to the word after it, and a candidate brings its own.
            text += (path if lead else path.rstrip(" ")) + lead
        tokens = self.encode(text)
        alike = [ours == theirs for ours, theirs in zip(tokens[:-1], self.encode(frame), strict=False)]
        return Prompt(text, tokens, [*alike, False].index(False), ending)

    def token_runs(self, prompt: Prompt, spans: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
        """For each start and end in the prompt's text, those of the tokens that cover it."""
        if not spans:
            return []
        options = {"add_special_tokens": not self.chat, "return_offsets_mapping": True, "verbose": False}
        offsets = list(enumerate(self.tokenizer(prompt.text, **options).offset_mapping))
        runs = [[at for at, (first, last) in offsets if first < end and last > start] for start, end in spans]
        return [(run[0], run[-1] + 1) for run in runs]

    def accepted(self, turns: list[Turn]) -> list[Turn]:
        """The turns in a form that the chat template takes when a reply follows them."""
        return self._in_form(turns, self.template.takes_system_when_finished)

    def transcript(self, turns: list[Turn]) -> str:
        return self.template.render(turns, finished=True)

    def _in_form(self, turns: list[Turn], takes_system: bool) -> list[Turn]:
        if any(turn["role"] == "tool" or "tool_calls" in turn for turn in turns) and not self.template.takes_tools:
            warn_once(logger, "This model's chat template has no tool turns, so calls and results are sent as text.")
            turns = with_tools_as_text(turns)
        return turns if takes_system else with_system_in_user_turn(turns)

    def _effort(self, effort: str | None) -> dict[str, str]:
        if effort is None:
            return {}
        # A template treats a level that it does not know as it would treat any other word.
        if not self.template.heeds("reasoning_effort", effort, REQUEST):
            raise InputError(f"this model's chat template ignores reasoning_effort={effort}")
        return {"reasoning_effort": effort}
