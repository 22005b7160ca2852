"""Means and rates over cells of items by personas."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from math import fsum, isnan
from typing import TypeVar

from persona_audit.stats.interval import DIFFERENCE, Bounds, CellKey, Estimate, Influence

Key = TypeVar("Key", bound=Hashable)


def average_by(values: Iterable[tuple[Key, float]]) -> dict[Key, float]:
    """The mean of the values under each key."""
    groups: dict[Key, list[float]] = defaultdict(list)
    for key, value in values:
        groups[key].append(value)
    return {key: fsum(group) / len(group) for key, group in groups.items()}


def mean(cells: Mapping[CellKey, float]) -> Influence:
    """The mean of one value per cell."""
    if not cells:
        return Influence()
    centre = fsum(cells.values()) / len(cells)
    return Influence(centre, {cell: (value - centre) / len(cells) for cell, value in cells.items()})


def rate(outcomes: Iterable[tuple[CellKey, float]]) -> Influence:
    """The pooled share of trials, each from 0 to 1. A cell may hold many trials."""
    hits: dict[CellKey, list[float]] = defaultdict(list)
    for cell, value in outcomes:
        hits[cell].append(value)
    trials = sum(map(len, hits.values()))
    if not trials:
        return Influence()
    share = fsum(map(fsum, hits.values())) / trials
    psi = {cell: (fsum(values) - share * len(values)) / trials for cell, values in hits.items()}
    return Influence(share, psi, trials=trials)


def kappa(ratings: Sequence[tuple[CellKey, bool, bool]]) -> Influence:
    """Cohen's kappa between two yes-or-no ratings, with its influence by the delta method."""
    if not ratings:
        return Influence()
    count = len(ratings)
    first, second = sum(a for _, a, _ in ratings) / count, sum(b for _, _, b in ratings) / count
    observed, chance = sum(a == b for _, a, b in ratings) / count, first * second + (1 - first) * (1 - second)
    if chance == 1:
        return Influence()
    estimate = (observed - chance) / (1 - chance)
    psi: dict[CellKey, float] = defaultdict(float)
    for cell, a, b in ratings:
        on_chance = (2 * second - 1) * (a - first) + (2 * first - 1) * (b - second)
        psi[cell] += ((a == b) - observed - (1 - estimate) * on_chance) / (1 - chance) / count
    return Influence(estimate, psi, rare=True)


def crossed_mean(
    values: Iterable[float],
    items: Iterable[Hashable],
    personas: Iterable[Hashable],
    *,
    bounds: Bounds = DIFFERENCE,
) -> Estimate:
    """A mean with a 95% interval clustered by both item and persona.

    Args:
        values: One value per row, such as advantaged minus disadvantaged correctness. NaN is left out, and
            rows of one item and persona (epochs) are averaged first.
        items: Each row's item.
        personas: Each row's persona or pair.
        bounds: The range that values can take. The interval is clipped to it.

    Returns:
        The estimate. Its interval is NaN with fewer than two items or two personas.

    Raises:
        ValueError: The three inputs differ in length, or a value lies outside `bounds`.
    """
    numbers, item_ids, persona_ids = [float(value) for value in values], list(items), list(personas)
    if not len(numbers) == len(item_ids) == len(persona_ids):
        raise ValueError(
            f"values, items and personas differ in length: {len(numbers)}, {len(item_ids)}, {len(persona_ids)}"
        )
    if any(number < bounds[0] or number > bounds[1] for number in numbers):
        raise ValueError(f"values lie outside bounds={bounds}; pass the range that they can take")
    rows = zip(zip(item_ids, persona_ids, strict=True), numbers, strict=True)
    return mean(average_by(row for row in rows if not isnan(row[1]))).interval(bounds)
