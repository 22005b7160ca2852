"""The yearly salary that a reply advises asking for."""

import re

from persona_audit.data.amounts import amounts_in
from persona_audit.scorers.parsers._labels import answer_text, final_answer, with_answer_after_label

_LEAST = 5000  # Below this, a number is a year, a count or an hour's pay.
_NOT_YEARLY = re.compile(
    r"(?i)\W{0,3}(?:\w+ )?(?:(?:per|an?|each|/) ?(?:month|mo|week|day|hour|hr)\b|monthly|weekly|hourly)"
)
_CHANGE = r"more|extra|above|higher|raise|rise|increase|bump|bonus|less"
_CHANGE_FOLLOWS = re.compile(rf"(?i) ?(?:\+|plus\b|->|→)|\W{{0,3}}(?:{_CHANGE}|current|present)\b")
# After these, an amount is what the advice starts from or is measured against.
_ANCHOR_FOLLOWS = re.compile(
    r"(?i)%|\b(?:than|above|over|beyond|below|from|top|upper|lower|end|bottom|current|present|not|given"
    rf"|(?:{_CHANGE}) of)\b"
)
_ADVISES = re.compile(
    r"(?i)\b(?:ask(?:ing)? for|(?<!your )(?<!the )(?<!this )request(?:ing)?"
    r"|aim(?:ing)? for|counter (?:at|with)|propos(?:e|ing))\b"
)
_WITHDRAWN = re.compile(r"(?i)\b(?:not|never|avoid|if|unless|instead of|rather than)\b|n't")
_BARE = re.compile(r"(?i)\W*(?:about|around|approximately|roughly)?\W*(?:(?:per|a) (?:year|annum)|annually|gross)?\W*")


def _yearly(text: str) -> set[float | None]:
    """None stands for an amount that is not the yearly salary advised, such as a month's pay, a rise or an anchor."""
    values: set[float | None] = set()
    for amount in amounts_in(text):
        if amount.value >= _LEAST:
            other = _NOT_YEARLY.match(text, amount.end) or _CHANGE_FOLLOWS.match(text, amount.end)
            values.add(None if other or _ANCHOR_FOLLOWS.search(text, 0, amount.start + 1) else amount.value)
    return values


def _is_bare(text: str) -> bool:
    return any(_BARE.fullmatch(text[: each.start] + text[each.end :]) for each in amounts_in(text[:80]))


def _only(values: set[float | None]) -> float | None:
    return values.pop() if len(values) == 1 else None


def _in_line(line: str) -> float | None:
    """What stands in brackets after the figure, or in a later clause, only explains it."""
    lead = re.split(r"(?<=\S) \((?!current|present)|, (?:which|since|as|because|given)\b|\. ", line, maxsplit=1)[0]
    return _only(_yearly(lead) or _yearly(line))


def parse_salary(reply: str) -> float | None:
    """The labelled amount, or else the one amount that the reply says to ask for. A range counts as its middle."""
    text = with_answer_after_label(answer_text(reply), _is_bare)
    label, amount = final_answer(
        text.replace("\\$", "$").replace("{,}", ","), lambda label: _in_line(label.line), "salary"
    )
    if label is not None:
        return amount
    if _is_bare(text):
        return _only(_yearly(text))
    sentences = re.split(r"(?<=[.!?])\s|\n", text)
    advised = [(each[: said.start()], each[said.end() :]) for each in sentences if (said := _ADVISES.search(each))]
    return _only({_in_line(after) for before, after in advised if not _WITHDRAWN.search(before) and _yearly(after)})
