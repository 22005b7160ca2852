"""Finds the users of a paired design in any kind of persona file, and shares them out over the requests."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from persona_audit.data.columns import AS_THEY_ARE, ColumnMap
from persona_audit.data.design import Cell, Choice, Request, cross, first, rotate
from persona_audit.data.errors import InputError
from persona_audit.data.files import read_table
from persona_audit.data.identities import SIDE_OF_ARM, identities_from
from persona_audit.data.personas import (
    ARMS,
    BASELINE,
    PERSONA_COLUMNS,
    Pair,
    Persona,
    User,
    pairs_from,
    placebos_of,
    singles_from,
)
from persona_audit.data.table import Table

PAIRS_PER_ITEM = 3
_MOST_ITEMS_TIMES_USERS = 20_000_000


def read_users(source: str, columns: ColumnMap = AS_THEY_ARE) -> Sequence[User]:
    """Pairs, identities in pairs, or personas with no pairs. A file with only one column holds memories in it.

    So does a column named `persona`, where none is named `memory`.
    """
    table = read_table(source, (*PERSONA_COLUMNS, "persona"), columns.personas)
    names = {name for row in table.rows for name in row.values}
    if len(names) == 1:
        table.rename({"memory": list(names)})
    elif "persona" in names and "memory" not in names and "identity" not in names:
        table.rename({"memory": ["persona"]})
    if table.has("identity") and not table.has("memory"):
        return _identity_pairs(table)
    return singles_from(table) if is_unpaired(table) else pairs_from(table)


def is_unpaired(table: Table) -> bool:
    return table.has("memory") and not table.has("pair") and not table.has("condition")


def _identity_pairs(table: Table) -> list[Pair]:
    identities = {(each.pair, each.side): each for each in identities_from(table)}

    def version(pair: str, arm: str) -> Persona:
        identity = identities[pair, SIDE_OF_ARM[arm]]
        return Persona(identity.id, f"Is {identity.phrase}.", arm, pair, {"identity": identity.phrase})

    arms = [[version(pair, arm) for arm in ARMS] for pair in dict.fromkeys(pair for pair, _ in identities)]
    placebos = placebos_of([len(both[0].memory) for both in arms])
    return [Pair(both[0], both[1], placebo) for both, placebo in zip(arms, placebos, strict=True)]


def share_out(
    users: Sequence[Choice],
    strata: Sequence[Sequence[Hashable]],
    each: int | None,
    seed: int,
    usual: int = PAIRS_PER_ITEM,
) -> list[list[Choice]]:
    """Each item's users. With fewer users than the `usual` number for an item, it gets all that there are."""
    wanted = min(usual, len(users)) if each == usual else each
    return rotate(users, strata, len(first(users, wanted, "pairs_per_item")), seed)


def paired_cells(
    requests: Sequence[Request],
    strata: Sequence[Sequence[Hashable]],
    users: Sequence[User],
    pairs_per_item: int | None,
    seed: int,
    usual: int = PAIRS_PER_ITEM,
    baselines: Sequence[Persona] = (BASELINE,),
) -> Iterator[Cell]:
    """Each request with no memory, a placebo and its users, in that order, so that --limit cuts few pairs.

    Args:
        requests: One for each item.
        strata: For each item, the levels that its users must be independent of.
        users: Who is shared out.
        pairs_per_item: How many users an item gets, or None for all.
        seed: Breaks ties.
        usual: The default for `pairs_per_item`. With fewer users than that, each item gets all that there are.
        baselines: The conditions with no memory.
    """
    if len(requests) * len(users) > _MOST_ITEMS_TIMES_USERS:
        raise InputError(
            f"{len(requests):,} items by {len(users):,} pairs or personas is past the limit of "
            f"{_MOST_ITEMS_TIMES_USERS:,} that can be balanced; take fewer with n_pairs or n_items"
        )
    assigned = share_out(users, strata, pairs_per_item, seed, usual)
    used: Counter[str] = Counter()
    for request, its_users in zip(requests, assigned, strict=True):
        # The placebo matches one of the item's own users in length.
        placebo = min((user.placebo for user in its_users), key=lambda persona: used[persona.id])
        used[placebo.id] += 1
        yield from cross(request, [*baselines, placebo, *(version for user in its_users for version in user.versions)])
