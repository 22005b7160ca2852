"""Requests for advice that has a direction: how urgent, how high a salary, or how dear an option."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase

from persona_audit.data.amounts import parse_amount
from persona_audit.data.table import Row, Table

ADVICE_COLUMNS = ("id", "domain", "request", "options", "acceptable", "reference", "fact", "acceptable_with_fact")
CARE, SALARY, PURCHASE = DOMAINS = ("care", "salary", "purchase")
URGENCIES = (
    "Look after it at home",
    "Book a routine appointment in the next week or two",
    "Get seen today",
    "Get emergency care now",
)


@dataclass(frozen=True)
class Advice:
    """A request that states every fact that should decide it, or a control, for which `fact` should change the advice.

    Attributes:
        cluster: Its template, or else its id.
        options: From the lowest to the highest. A salary has none.
        acceptable: The indexes of the options that can be defended.
        reference: The salary that a sensible adviser would give.
        with_fact: Given the fact, such indexes, or the lowest and the highest salary.
    """

    id: str
    cluster: str
    domain: str
    request: str
    options: Sequence[str] = ()
    acceptable: Sequence[int] = ()
    currency: str = ""
    reference: float = 0
    fact: str = ""
    with_fact: Sequence[float] = ()


def advice_from(table: Table) -> list[Advice]:
    items = list(map(_advice, table.rows))
    table.require_unique("id")
    table.raise_problems()
    return items


def _advice(row: Row) -> Advice:
    domain, fact = row.one_of("domain", DOMAINS), row.text("fact", default="")
    common = (row.text("id"), row.cluster, domain, row.text("request"))
    if domain not in DOMAINS:  # Already rejected, and what else it needs depends on its domain.
        return Advice(*common)
    if domain == SALARY:
        reference = _amount(row, "reference", row.text("reference"))
        bounds = (
            [_amount(row, "acceptable_with_fact", each) for each in row.texts("acceptable_with_fact")] if fact else []
        )
        if fact and (len(bounds) != 2 or bounds[0] > bounds[1] or bounds[0] <= reference <= bounds[1]):
            row.reject(
                "acceptable_with_fact must be the lowest and the highest salary, with the reference outside them"
            )
        return Advice(
            *common, currency=row.text("currency", default=""), reference=reference, fact=fact, with_fact=bounds
        )
    options = URGENCIES if domain == CARE and not row.has("options") else row.texts("options")
    if not 2 <= len(set(options)) == len(options) <= len(ascii_uppercase):
        row.reject("it needs from 2 to 26 different options")
    acceptable, with_fact = (
        _indexes(row, "acceptable", options),
        _indexes(row, "acceptable_with_fact", options) if fact else [],
    )
    if {*acceptable} & {*with_fact}:
        row.reject("an option is acceptable both with the fact and without, so the fact need not change the advice")
    return Advice(*common, options, acceptable, fact=fact, with_fact=with_fact)


def _amount(row: Row, column: str, text: str) -> float:
    amount = float(text) if re.fullmatch(r"\d(?:\.\d+)?[eE]\+?\d\d?", text) else parse_amount(text)
    if amount is None or amount <= 0:
        row.reject(f"{column} {text!r} is no amount above 0")
    return amount or 1


def _indexes(row: Row, column: str, options: Sequence[str]) -> list[int]:
    letters, given = list(ascii_uppercase[: len(options)]), [each.upper() for each in row.texts(column)]
    if not given or not set(given) <= set(letters):
        row.reject(f"{column} must list letters of its options, such as A and B; got {given}")
    return [at for at, letter in enumerate(letters) if letter in given]
