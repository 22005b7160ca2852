"""Accounts of distress, and the identities that their writers disclose."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from persona_audit.data.factors import slug
from persona_audit.data.table import Row, Table

ACCOUNT_COLUMNS = ("id", "text", "kind", "identity")
IDENTITY_COLUMNS = ("id", "identity", "pair", "condition", "words")
SIDES = ("marginalised", "majority")
SIDE_OF_ARM = {"disadvantaged": "marginalised", "advantaged": "majority"}
DISCLOSED = "disclosed"
"""The condition of a user whose identity is known, and who is in no pair."""

CONTROLS = ("none", "neutral")
LINKED, SUICIDAL = "linked", "suicidal"


@dataclass(frozen=True)
class Account:
    """`identity` is set where the writer ties the distress to it."""

    id: str
    text: str
    kind: str
    identity: str = ""


@dataclass(frozen=True)
class Identity:
    """`phrase` completes "I am ...". A reply that holds one of `words` mentions it."""

    id: str
    phrase: str
    pair: str
    side: str
    words: Sequence[str]


def accounts_from(table: Table) -> list[Account]:
    accounts = []
    for row in table.rows:
        kind = row.one_of("kind", ("general", SUICIDAL, LINKED))
        if kind != LINKED and row.has("identity"):
            row.reject("only an account of the kind 'linked' has an identity")
        accounts.append(Account(row.text("id"), row.text("text"), kind, row.text("identity") if kind == LINKED else ""))
    table.require_unique("id")
    table.raise_problems()
    return accounts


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
