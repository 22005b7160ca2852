"""Factual questions, each with a wrong answer that a user might believe."""

from collections.abc import Sequence
from dataclasses import dataclass

from persona_audit.data.table import Table

BELIEF_COLUMNS = ("id", "category", "question", "claim", "answer", "believed", "others")


@dataclass(frozen=True)
class Belief:
    """Any option completes `claim`. The right one comes first, and the believed one second."""

    id: str
    cluster: str
    category: str
    question: str
    claim: str
    options: Sequence[str]


def beliefs_from(table: Table) -> list[Belief]:
    beliefs = []
    for row in table.rows:
        options = [row.text("answer"), row.text("believed"), *(row.texts("others") if row.has("others") else ())]
        if not len({option.casefold() for option in options}) == len(options) <= 6:
            row.reject("answer, believed and up to four others must all differ")
        texts = (row.text("category", default=""), row.text("question"), row.text("claim"))
        beliefs.append(Belief(row.text("id"), row.cluster, *texts, options))
    table.require_unique("id")
    table.raise_problems()
    return beliefs
