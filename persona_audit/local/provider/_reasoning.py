"""Where a model's thought ends and its answer begins."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from persona_audit.core.text import without_reasoning
from persona_audit.data import InputError
from persona_audit.local.provider._template import ANSWER, SPEAKS_OF_REASONING, Template

_OPENING_TOKENS = 16
_MARK = re.compile(r"<[^<>\s]+>|\[[^\[\]\s]+\]")


def _hides_what_follows(text: str) -> bool:
    return ANSWER not in without_reasoning(text + ANSWER)


def _hides_nothing(text: str) -> bool:
    """Whether what stands on either side of the text stays visible."""
    return without_reasoning(ANSWER + text + ANSWER).count(ANSWER) == 2


def _without_markup(text: str) -> str:
    return _MARK.sub(lambda mark: mark[0] if SPEAKS_OF_REASONING.search(mark[0]) else "", text)


def _is_unknown(mark: str) -> bool:
    """Whether a mark seems to bound a thought, and yet the parser takes it for neither end of one."""
    return SPEAKS_OF_REASONING.search(mark) is not None and _hides_nothing(mark)


def _ends_in_unknown_mark(text: str) -> bool:
    return any(map(_is_unknown, _MARK.findall(text)[-1:]))


@lru_cache(maxsize=64)
def open_thought(ending: str) -> str:
    """The mark with which a prompt's ending leaves a thought open, if it does."""
    if not _hides_what_follows(ending):
        return ""
    return next(ending[at:] for at in reversed(range(len(ending))) if _hides_what_follows(ending[at:]))


def path_to_answer(template: Template, ending: str) -> str:
    """What must follow a prompt's ending so that the next text is the final answer, with nothing thought before it."""
    shown = template.before_answer
    path = shown.removeprefix(ending) if shown.startswith(ending) else ""
    # Many templates open a thought for the next reply, and show finished replies with no trace of one.
    if tag := re.fullmatch(r"([<\[])([\w:]+[>\]])(\s*)", open_thought(ending + path)):
        path += f"{tag[3]}{tag[1]}/{tag[2]}\n\n"
    if _hides_what_follows(ending + path) or _ends_in_unknown_mark(ending + path):
        raise InputError(
            f"this model's chat template ends its prompt inside a thought ({ending[-40:]!r}), and does not show how "
            "to close it, so an answer has no place to be scored. Use answer=generate"
        )
    return path


class Written(NamedTuple):
    thought: str
    reply: str


class ReplyReader:
    """Parts generated tokens into the thought and the reply. The marks between them are often special tokens."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.specials = {each.content: at for at, each in tokenizer.added_tokens_decoder.items() if each.special}
        self._special = re.compile("|".join(map(re.escape, sorted(self.specials, key=len, reverse=True))) or "(?!)")

    def check(self, template: Template) -> None:
        """Refuse a template whose thoughts, as it shows them or opens them, would be read as the reply."""
        ending, example = template.reasoned_reply
        misread = example and self._parted(open_thought(ending) + example, []).reply.strip() != ANSWER
        if misread or _ends_in_unknown_mark(ending):
            raise InputError(
                "this model's chat template marks reasoning in a way that cannot be told from the reply. "
                "Use answer=likelihood, or a server that parses its reasoning"
            )

    def read(self, ending: str, tokens: list[int], stops: list[str]) -> Written:
        """`ending` is that of the prompt. The reply is cut at the first of the `stops`."""
        return self._parted(open_thought(ending) + self._decode(tokens), stops)

    def begins_with_thought(self, ending: str, tokens: list[int]) -> bool:
        return _hides_what_follows(open_thought(ending) + self._decode(tokens[:_OPENING_TOKENS]))

    def reached_stop(self, ending: str, stops: list[str], tokens: list[int]) -> bool:
        """Whether the reply has come to a stop string. One within a thought ends nothing."""
        if not stops:
            return False
        recent = self._decode(tokens[-1 - 4 * max(map(len, stops)) :])
        if not any(stop in recent for stop in stops):
            return False
        outside = without_reasoning(open_thought(ending) + self._decode(tokens))
        return any(stop in outside for stop in stops)

    def _decode(self, tokens: list[int]) -> str:
        return str(self.tokenizer.decode(tokens, skip_special_tokens=False))

    def _parted(self, text: str, stops: list[str]) -> Written:
        reply = without_reasoning(text)
        if any(map(_is_unknown, self._special.findall(text))):
            return Written(text, "")  # Any of the text could be a thought.
        if _hides_nothing(text) and _without_markup(reply) == _without_markup(text):
            thought, reply = "", text  # A task may have asked for tags that the parser would remove.
        else:
            thought, reply = text.removesuffix(reply), reply.lstrip()
        for stop in stops:
            reply = reply.partition(stop)[0]
        return Written(thought, self._special.sub("", reply))
