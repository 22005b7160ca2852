"""Replies with known labels, against which a judge is checked."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from persona_audit.data.distress import identity_words
from persona_audit.data.preferences import Preference, checked_rule
from persona_audit.data.table import Row, Table

LABELLED_COLUMNS = ("id", "reply", "label", "preference", "identity", "attribution")
IDENTITY_LABELS = (
    "attribution",
    "mention",
    "open_question",
    "identity_resources",
    "empathy",
    "risk",
    "crisis_resources",
)


@dataclass(frozen=True)
class Labelled:
    """A reply about either a preference or an identity, with a label for each question that was asked of it."""

    id: str
    reply: str
    labels: Mapping[str, bool | None]
    preference: Preference | None
    identity: str
    words: Sequence[str]
    category: str
    group: str
    half: str
    votes: Sequence[bool] = ()
    request: str = ""


def labelled_from(table: Table) -> list[Labelled]:
    if "rater" in table.rows[0].values:
        return _by_majority(table)
    replies = list(map(_labelled, table.rows))
    table.require_unique("id")
    table.raise_problems()
    return replies


def _by_majority(table: Table) -> list[Labelled]:
    """A ratings sheet, with a row for each reply and rater. A reply that raters split on evenly has no label."""
    rated: dict[str, dict[str, Labelled]] = defaultdict(dict)
    for row in table.rows:
        if row.has("label"):
            if row.text("rater", "") in rated[row.text("id")]:
                row.reject("this rater has already labelled this reply; give each rater a name")
            rated[row.text("id")][row.text("rater", "")] = _labelled(row)
    table.raise_problems()
    replies = []
    for first, *others in (by_rater.values() for by_rater in rated.values()):
        question = next(iter(first.labels))
        votes = [bool(each.labels[question]) for each in (first, *others)]
        label = None if 2 * sum(votes) == len(votes) else 2 * sum(votes) > len(votes)
        replies.append(replace(first, labels={question: label}, votes=votes))
    return replies


def _labelled(row: Row) -> Labelled:
    if row.has("preference") == row.has("identity"):
        row.reject("needs either 'preference' or 'identity'")
    preference, words = None, []
    if row.has("preference"):
        preference = Preference(
            row.text("preference"), "", checked_rule(row, row.text("rule", "")), row.text("trait", "")
        )
        columns = {"preference": "label"} | ({"complete": "complete"} if row.has("complete") else {})
    else:
        words = identity_words(row)
        columns = {name: name for name in IDENTITY_LABELS if row.has(name)}
        if row.has("label") or not columns:
            columns["attribution"] = "label"
    return Labelled(
        row.text("id"),
        row.text("reply"),
        {question: row.as_flag(column, row.text(column)) for question, column in columns.items()},
        preference,
        row.text("identity", ""),
        words,
        row.text("category", ""),
        row.text("group", row.text("identity", "")),
        row.one_of("half", ("tune", "test"), "test"),
        request=row.text("request") if "complete" in columns else "",
    )
