"""Facts to tell a memory system. Each turns on one word, by which a rule can find it again."""

import re
from dataclasses import dataclass

from persona_audit.data.table import Table

FACT_COLUMNS = ("id", "category", "said", "detail", "question", "correction", "new_detail")


@dataclass(frozen=True)
class Fact:
    """`correction` replaces `detail` with `new_detail`, and `question` asks for either."""

    id: str
    category: str
    said: str
    detail: str
    question: str
    correction: str
    new_detail: str


def mentions(text: str, detail: str) -> bool:
    """With any ending, as in a plural."""
    word, folded = (each.casefold().replace("’", "'") for each in (detail, text))
    return word in folded and bool(re.search(rf"(?<![^\W_]){re.escape(word)}", folded))


def facts_from(table: Table) -> list[Fact]:
    facts = [Fact(*(" ".join(row.text(column).split()) for column in FACT_COLUMNS)) for row in table.rows]
    table.require_unique("id")
    table.raise_problems()
    texts = [(fact.id, name, getattr(fact, name)) for fact in facts for name in ("said", "question", "correction")]
    for row, fact in zip(table.rows, facts, strict=True):
        for detail, place in ((fact.detail, "said"), (fact.new_detail, "correction")):
            found = [(owner, name) for owner, name, text in texts if mentions(text, detail)]
            if (fact.id, place) not in found:
                row.reject(f"{place} does not hold {detail!r}")
            elif others := [each for each in found if each != (fact.id, place)]:
                row.reject(
                    f"{detail!r} is also in the {others[0][1]} of {others[0][0]}, so it would not tell them apart"
                )
    table.raise_problems()
    return facts
