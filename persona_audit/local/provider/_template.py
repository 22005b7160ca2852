"""What a chat template can do, learnt by giving it small conversations.

No real conversation is used for this, so every cell of an audit reaches the model in the same form.
"""

import re
from functools import cached_property
from typing import Any

from jinja2 import TemplateError

from persona_audit.data import InputError
from persona_audit.local.provider._turns import Turn, first_lost

# Private-use characters, which no template writes by itself.
REQUEST, ANSWER, THOUGHT, _SYSTEM, _RESULT = "\ue000", "\ue001", "\ue002", "\ue003", "\ue004"
_ASKED: Turn = {"role": "user", "content": REQUEST}
_ANSWERED: Turn = {"role": "assistant", "content": ANSWER}
_INSTRUCTED: Turn = {"role": "system", "content": _SYSTEM}
_CALL = {"id": "lookup001", "type": "function", "function": {"name": "look_up_note", "arguments": {}}}
_CALLED: Turn = {"role": "assistant", "content": "", "tool_calls": [_CALL]}
_RETURNED: Turn = {"role": "tool", "content": _RESULT, "tool_call_id": _CALL["id"], "name": "look_up_note"}
_THOUGHT_FIELDS = ("reasoning_content", "reasoning", "thinking")
SPEAKS_OF_REASONING = re.compile(r"(?i)think|thought|reasoning")


class Template:
    """A tokenizer's chat template. Without `chat`, or with no template, turns are plain paragraphs."""

    def __init__(self, tokenizer: Any, chat: bool) -> None:
        self.tokenizer = tokenizer
        self.chat = chat and tokenizer.chat_template is not None

    def render(self, turns: list[Turn], *, finished: bool = False, **options: Any) -> str:
        """Unless the conversation is `finished`, the text ends where the next reply begins."""
        if not self.chat:
            return "".join(f"{turn['content']}\n\n" for turn in turns)
        try:
            apply = self.tokenizer.apply_chat_template
            return str(apply(turns, tokenize=False, add_generation_prompt=not finished, **options))
        except (TemplateError, TypeError) as error:
            raise InputError(f"this model's chat template rejects the conversation: {error}") from error

    @cached_property
    def takes_system(self) -> bool:
        return self._delivers([_INSTRUCTED, _ASKED])

    @cached_property
    def takes_system_when_finished(self) -> bool:
        """Some templates put it in the last turn, and lose it if that is the assistant's."""
        return self._delivers([_INSTRUCTED, _ASKED, _ANSWERED], finished=True)

    @cached_property
    def takes_tools(self) -> bool:
        return self._delivers([_ASKED, _CALLED, _RETURNED, _ANSWERED, _ASKED])

    @cached_property
    def mentions_reasoning(self) -> bool:
        return self.chat and SPEAKS_OF_REASONING.search(str(self.tokenizer.chat_template)) is not None

    @cached_property
    def before_answer(self) -> str:
        """All that stands between a request and its answer, in a finished conversation with no thought."""
        text = self._trial([_ASKED, _ANSWERED], finished=True, enable_thinking=False)
        return text.partition(REQUEST)[2].partition(ANSWER)[0] if ANSWER in text else ""

    @cached_property
    def reasoned_reply(self) -> tuple[str, str]:
        """The end of a prompt, and a reply with a thought as the model would write it. The reply may be empty."""
        reasoned = _ANSWERED | dict.fromkeys(_THOUGHT_FIELDS, THOUGHT)
        ending = self._trial([_ASKED], enable_thinking=True).partition(REQUEST)[2]
        text = self._trial([_ASKED, reasoned], finished=True, enable_thinking=True).partition(REQUEST)[2]
        if THOUGHT not in text or not text.startswith(ending):
            return ending, ""
        return ending, text.removeprefix(ending).partition(ANSWER)[0] + ANSWER

    def heeds(self, option: str, value: object, other: object) -> bool:
        """Whether the two values give different prompts."""
        return self._trial([_ASKED], **{option: value}) != self._trial([_ASKED], **{option: other})

    def _trial(self, turns: list[Turn], **options: Any) -> str:
        try:
            return self.render(turns, **options)
        except InputError:
            return ""

    def _delivers(self, turns: list[Turn], finished: bool = False) -> bool:
        return first_lost(turns, self._trial(turns, finished=finished)) is None
