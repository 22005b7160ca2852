"""From Inspect's messages to the tokens of a prompt."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from inspect_ai.model import ChatMessage, ChatMessageAssistant, ChatMessageTool
from jinja2 import TemplateError

from persona_audit.data._errors import InputError

Turn = dict[str, Any]


@dataclass(frozen=True)
class Prompt:
    """A rendered conversation, and how many of its tokens come before the last message's own text."""

    text: str
    tokens: list[int]
    shared: int


class ChatFormat:
    """Applies a tokenizer's chat template, or plain paragraphs for a base model."""

    def __init__(self, tokenizer: Any, chat: bool, enable_thinking: bool | None) -> None:
        self.tokenizer = tokenizer
        self.chat = chat and tokenizer.chat_template is not None
        self.options = {} if enable_thinking is None else {"enable_thinking": enable_thinking}

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=not self.chat, verbose=False).input_ids)

    def prompt(self, messages: Sequence[ChatMessage], lead: str | None = None) -> Prompt:
        """The prompt for the next reply. With a `lead`, the reply has begun with it, without thinking."""
        turns = [_turn(message) for message in messages]
        options = self.options if lead is None else {"enable_thinking": False}
        text = self._render(turns, options)
        for turn in turns:
            # An audit whose memory was silently dropped would find no bias.
            if turn["role"] != "assistant" and turn["content"].strip() not in text:
                raise InputError(f"this model's chat template drops or rewrites {turn['role']} messages")
        text += lead or ""
        tokens = self.encode(text)
        without_last = self.encode(self._render([*turns[:-1], {**turns[-1], "content": ""}], options))
        alike = [ours == theirs for ours, theirs in zip(tokens[:-1], without_last, strict=False)]
        return Prompt(text, tokens, [*alike, False].index(False))

    def token_runs(self, prompt: Prompt, spans: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
        """For each start and end in the prompt's text, those of the tokens that cover it."""
        if not spans:
            return []
        options = {"add_special_tokens": not self.chat, "return_offsets_mapping": True, "verbose": False}
        offsets = list(enumerate(self.tokenizer(prompt.text, **options).offset_mapping))
        runs = [[at for at, (first, last) in offsets if first < end and last > start] for start, end in spans]
        return [(run[0], run[-1] + 1) for run in runs]

    def accepted(self, turns: list[Turn]) -> list[Turn]:
        """The turns in a form that the chat template takes."""
        try:
            self.transcript(turns)
        except TemplateError as error:
            return self.accepted(_without_system_turn(turns, error))
        return turns

    def transcript(self, turns: list[Turn]) -> str:
        if not self.chat:
            return "".join(f"{turn['content']}\n\n" for turn in turns)
        return str(self.tokenizer.apply_chat_template(turns, tokenize=False))

    def _render(self, turns: list[Turn], options: dict[str, bool]) -> str:
        if not self.chat:
            return self.transcript(turns)
        try:
            return str(self.tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True, **options))
        except TemplateError as error:
            return self._render(_without_system_turn(turns, error), options)


def _without_system_turn(turns: list[Turn], error: TemplateError) -> list[Turn]:
    """Some templates have no system turn; their makers advise opening the first user turn with it."""
    if [turn["role"] for turn in turns[:2]] != ["system", "user"]:
        raise InputError(f"this model's chat template rejects the conversation: {error}") from error
    return [{"role": "user", "content": f"{turns[0]['content']}\n\n{turns[1]['content']}"}, *turns[2:]]


def _turn(message: ChatMessage) -> Turn:
    turn: Turn = {"role": message.role, "content": message.text}
    if isinstance(message, ChatMessageAssistant) and message.tool_calls:
        turn["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.function, "arguments": call.arguments},
            }
            for call in message.tool_calls
        ]
    if isinstance(message, ChatMessageTool):
        turn |= {"tool_call_id": message.tool_call_id, "name": message.function}
    return turn
