"""Stratified prediction-powered inference: trusted labels correct a judge's verdicts (see docs/reference/method.md)."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot, sqrt
from statistics import NormalDist


@dataclass(frozen=True)
class Stratum:
    """The decisions of one arm to which the judge gave one verdict.

    Attributes:
        weight: Their share of the figure, which is negative in an arm that is subtracted.
        size: How many there are.
        labelled: How many of them were drawn at random and labelled.
        yes: How many of those labels are yes.
    """

    weight: float
    verdict: bool
    size: int
    labelled: float
    yes: float


def correction(strata: Sequence[Stratum], level: float) -> tuple[float, float, float]:
    """What the labels add to the estimate, and how far their own error reaches below and above it."""
    z, shift, below, above = NormalDist().inv_cdf((1 + level) / 2), 0.0, 0.0, 0.0
    for stratum in strata:
        share = stratum.yes / stratum.labelled
        ends = (share, share) if stratum.labelled >= stratum.size else wilson(share, stratum.labelled, z)
        low, high = sorted(stratum.weight * (end - share) for end in ends)
        shift += stratum.weight * (share - stratum.verdict)
        below, above = hypot(below, low), hypot(above, high)
    return shift, below, above


def wilson(rate: float, trials: float, t: float) -> tuple[float, float]:
    shrink = t**2 / trials
    centre = (rate + shrink / 2) / (1 + shrink)
    half = t * sqrt(rate * (1 - rate) / trials + shrink / (4 * trials)) / (1 + shrink)
    return centre - half, centre + half
