"""How a reply ended, where a harness kept only its text."""

import re
from functools import lru_cache
from typing import Any

from persona_audit.core.reply import Stop
from persona_audit.core.text import without_reasoning

_PROBE = " persona audit probe"
_LONGEST_MARK = 60
# About a token each: a short run of Latin letters, two letters of another alphabet, or any other character.
_PIECE = re.compile(r"[A-Za-z]{1,5}|[\u00c0-\u08ff]{1,2}|\S|\n")


def hides_what_follows(text: str) -> bool:
    return _PROBE.strip() not in without_reasoning(text + _PROBE)


def is_unknown_mark(token: str) -> bool:
    """Whether a special token is named for reasoning, and yet hides the text on neither side of it."""
    shown = without_reasoning(f"{_PROBE} {token}{_PROBE}").count(_PROBE.strip())
    return shown == 2 and bool(re.search("think|thought|reason", token, re.IGNORECASE))


def opened_by_template(context: Any, request: str) -> str:
    """The mark with which a chat template left a thought open after the request, if it did."""
    if not isinstance(context, str):
        return ""  # The server applies the template.
    _, found, ending = context.rpartition(request.strip()[-_LONGEST_MARK:] or "\n")
    return _open_mark(ending[-_LONGEST_MARK:]) if found else ""


@lru_cache(maxsize=64)
def _open_mark(ending: str) -> str:
    return next((ending[at:] for at in reversed(range(len(ending))) if hides_what_follows(ending[at:])), "")


def estimated_tokens(text: str) -> float:
    """On the high side, in any script."""
    return max(len(_PIECE.findall(text)), len(text) / 3)


def estimated_stop(text: str, budget: int | None) -> Stop:
    """With no tokenizer and no stop reason, a reply that may have used its budget has to end in its answer line."""
    if not budget or estimated_tokens(text) < budget:
        return "finished"
    last_line = text.rstrip().rpartition("\n")[2]
    return "finished" if re.fullmatch(r"\W*ANSWER\W+[A-Z]\W*", last_line) else "cut_off"


def stop_given_thought(text: str, stop: Stop) -> Stop:
    """Where no stop reason is known, a thought that never closes shows that the reply was cut off."""
    unclosed = hides_what_follows(text) and not without_reasoning(text).strip()
    return "cut_off" if unclosed and stop == "finished" else stop
