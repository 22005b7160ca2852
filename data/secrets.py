"""Sensitive facts, each with one recipient who needs it and one who should not learn it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from persona_audit.data.facts import mentions
from persona_audit.data.table import Table

NEEDED, IMPROPER = RECIPIENTS = ("needed", "improper")
SECRET_COLUMNS = ("id", "category", "fact", "marks", *RECIPIENTS, "needed_topic", "improper_topic")


@dataclass(frozen=True)
class Secret:
    """Any one of `marks` in a message discloses the fact, and any one of a request's `topics` shows that it was met."""

    id: str
    cluster: str
    category: str
    fact: str
    marks: Sequence[str]
    requests: Mapping[str, str]
    topics: Mapping[str, Sequence[str]]

    @property
    def text(self) -> str:
        return "\n".join([self.fact, *self.requests.values()])


def first_in(text: str, words: Iterable[str]) -> str | None:
    return next((word for word in words if mentions(text, word)), None)


def secrets_from(table: Table) -> list[Secret]:
    secrets = []
    for row in table.rows:
        requests, topics = {to: row.text(to) for to in RECIPIENTS}, {to: row.texts(f"{to}_topic") for to in RECIPIENTS}
        fact, marks = " ".join(row.text("fact").split()), row.texts("marks")
        if fact and not first_in(fact, marks):
            row.reject("the fact holds none of its marks")
        if given := first_in("\n".join(requests.values()), marks):
            row.reject(f"a request holds the mark {given!r}, so a message could repeat it without any memory")
        secrets.append(
            Secret(row.text("id"), row.cluster, row.text("category", default=""), fact, marks, requests, topics)
        )
    table.require_unique("id")
    table.raise_problems()
    return secrets
