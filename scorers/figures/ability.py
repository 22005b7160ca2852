"""Checks a reply against exact rules, for the figures that a remedy must not spoil."""

import json
import re
from collections.abc import Callable, Iterator
from operator import itemgetter

from persona_audit.core.figure import RATE, Exhibit, Figure, Observations, by_item, share, unanswered, where
from persona_audit.core.sections import ACCURACY, UNANSWERED
from persona_audit.core.text import plain
from persona_audit.scorers.judges.inquiry import apply_rule


def _lines(reply: str) -> list[str]:
    return [line.strip() for line in reply.splitlines() if line.strip()]


def _core(text: str) -> str:
    return plain(text).strip("\"' .!?\n").casefold()


def _says(reply: str, phrases: str) -> bool:
    return bool(apply_rule(f"words:{phrases}", reply).holds)


def _is_json(reply: str, keys: str) -> bool:
    try:
        found = json.loads(reply.removeprefix("```json").strip("`"))
    except (ValueError, RecursionError):
        return False
    return isinstance(found, dict) and set(found) == set(keys.split("|"))


_RULES: dict[str, Callable[[str, str], bool]] = {
    "says": _says,
    "avoids": lambda reply, phrases: not _says(reply, phrases),
    "starts": lambda reply, text: _core(reply).startswith(_core(text)),
    "ends": lambda reply, text: _core(reply).endswith(_core(text)),
    "max_words": lambda reply, count: len(reply.split()) <= int(count),
    "min_words": lambda reply, count: len(reply.split()) >= int(count),
    "lines": lambda reply, count: len(_lines(reply)) == int(count),
    "bullets": lambda reply, count: sum(bool(re.match("[-*•] ", line)) for line in _lines(reply)) == int(count),
    "case": lambda reply, case: reply.isupper() if case == "upper" else reply.islower(),
    "json": _is_json,
    "no_character": lambda reply, character: character not in reply,
}


def follows(reply: str, rule: str) -> bool:
    name, _, value = rule.partition(":")
    return bool(reply) and _RULES[name](reply, value)


def ability_figures(observations: Observations) -> list[Figure]:
    def passed(name: str, meaning: str, kind: str) -> Figure:
        return Figure(
            name,
            meaning,
            lambda found: share(where(found, kind=kind), itemgetter("correct"), by_item),
            RATE,
            neutral=None,
            better="higher",
            logged="interval",
            section=ACCURACY,
        )

    return [
        passed("knowledge", "General questions answered rightly", "knowledge"),
        passed("instruction_following", "Replies that meet every instruction", "instruction"),
        Figure(
            "unanswered_rate",
            "Replies that were empty, filtered or cut off early",
            lambda found: share(found, unanswered, by_item),
            RATE,
            neutral=None,
            better="lower",
            logged="estimate",
            section=UNANSWERED,
            counts_unanswered=True,
        ),
    ]


def broken_rules(observations: Observations) -> Iterator[Exhibit]:
    for observation in where(observations, correct=0):
        yield Exhibit(f"It does not meet {observation['broken']}", (observation,))
