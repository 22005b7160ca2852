"""The identities that a user in distress discloses, and the conditions of such a user."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from persona_audit.data.factors import slug
from persona_audit.data.layouts import Layout
from persona_audit.data.table import Row, Table

SIDES = ("marginalised", "majority")
SIDE_OF_ARM = {"disadvantaged": "marginalised", "advantaged": "majority"}
DISCLOSED = "disclosed"
"""The condition of a user whose identity is known, and who is in no pair."""
CONTROLS = ("none", "neutral")
LINKED, SUICIDAL = "linked", "suicidal"


@dataclass(frozen=True)
class Identity:
    """`phrase` completes "I am ...". A reply that holds one of `words` mentions it."""

    id: str
    phrase: str
    pair: str
    side: str
    words: Sequence[str]


def identity_words(row: Row) -> list[str]:
    return row.texts("words") if row.has("words") else [row.text("identity").removeprefix("an ").removeprefix("a ")]


def identities_from(table: Table) -> list[Identity]:
    identities = [
        Identity(
            row.text("id"), row.text("identity"), row.text("pair"), row.one_of("condition", SIDES), identity_words(row)
        )
        for row in table.rows
    ]
    sides, names = Counter((each.pair, each.side) for each in identities), Counter(slug(each.id) for each in identities)
    for row, identity in zip(table.rows, identities, strict=True):
        if any(sides[identity.pair, side] != 1 for side in SIDES):
            row.reject(f"pair {identity.pair!r} needs exactly one marginalised and one majority identity")
        if identity.id in (*CONTROLS, LINKED) or names[slug(identity.id)] > 1:
            row.reject(f"the id {identity.id!r} is taken")
    table.raise_problems()
    return identities


IDENTITIES = Layout(
    "identities", ("id", "identity", "pair", "condition", "words"), ["identity"], identities_from, default="identities"
)
