"""Agreement between people who rated the same things."""

from collections.abc import Iterable, Sequence
from math import nan
from statistics import variance


def krippendorff_alpha(ratings: Iterable[Sequence[float]]) -> float:
    """Alpha for interval data, which for yes-or-no ratings is the nominal alpha. Takes each unit's ratings."""
    units = [unit for unit in ratings if len(unit) > 1]
    values = [value for unit in units for value in unit]
    if len(set(values)) < 2:
        return nan
    return 1 - sum(len(unit) * variance(unit) for unit in units) / len(values) / variance(values)
