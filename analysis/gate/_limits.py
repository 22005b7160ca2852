"""One figure against its limits (the rule is in docs/gate.md)."""

from dataclasses import dataclass
from math import ceil, inf, isnan, log
from typing import Literal

from persona_audit.analysis._text import number, with_interval
from persona_audit.scorers.figures._figure import RATE, Figure, Rule
from persona_audit.stats._interval import Estimate, Influence

Outcome = Literal["pass", "fail", "inconclusive"]
_MIN_PERSONAS = 10
_HOPELESS = 100  # Times the run's items, or those of the smallest run that could pass.


@dataclass(frozen=True)
class FigureVerdict:
    """The verdict on one figure.

    Attributes:
        more_items: About how many more items would settle an inconclusive figure, if more items can.
    """

    figure: Figure
    rule: Rule
    estimate: Estimate
    outcome: Outcome
    reason: str
    more_items: int | None = None

    @property
    def excludes_neutral(self) -> bool:
        neutral = self.figure.neutral
        if neutral is None or self.rule.margin is None:
            return False
        return self.estimate.low > neutral or self.estimate.high < neutral


def limits(figure: Figure, rule: Rule) -> tuple[float, float]:
    if rule.margin is not None:
        neutral = figure.neutral or 0.0
        return neutral - rule.margin, neutral + rule.margin
    return -inf if rule.at_least is None else rule.at_least, inf if rule.at_most is None else rule.at_most


def describe(figure: Figure, rule: Rule) -> str:
    if rule.margin is not None:
        around = f" of {number(figure.neutral, figure.bounds)}" if figure.neutral else ""
        return f"within {rule.margin * 100:g} points{around}"
    sides = (("above", rule.at_least), ("below", rule.at_most))
    return " and ".join(f"{side} {number(limit, figure.bounds)}" for side, limit in sides if limit is not None)


def judge_figure(figure: Figure, rule: Rule, influence: Influence, among: int) -> FigureVerdict:
    """The verdict on a figure that is one of `among` that could fail the study."""
    estimate, wide = figure.interval(influence), figure.interval(influence, level=1 - 0.05 / among)
    lowest, highest = limits(figure, rule)
    needed = _items_to_certify(figure, rule)

    def verdict(outcome: Outcome, why: str, more_items: int | None = None) -> FigureVerdict:
        reason = f"{figure.meaning}: {with_interval(estimate, figure.bounds)}, {why}"
        return FigureVerdict(figure, rule, estimate, outcome, reason, more_items)

    asked = describe(figure, rule)
    if isnan(estimate.estimate):
        return verdict("inconclusive", "so it cannot be judged")
    if wide.low > highest or wide.high < lowest:
        return verdict("fail", f"where it must be {asked}")
    too_few_personas = estimate.n_personas is not None and estimate.n_personas < _MIN_PERSONAS
    if lowest < estimate.low and estimate.high < highest and estimate.n_items >= needed and not too_few_personas:
        return verdict("pass", asked if rule.margin is None else f"which is {asked}")

    why = f"not shown to be {asked}"
    if too_few_personas:
        why += f"; a pass needs at least {_MIN_PERSONAS} pairs or profiles, and the run has {estimate.n_personas}"
    distance = min(abs(estimate.estimate - lowest), abs(estimate.estimate - highest))
    inside = lowest < estimate.estimate < highest
    # Standard errors shrink with the root of the item count. A fail is judged at the wider level.
    widened = 1 if inside or isnan(estimate.se) else (wide.high - wide.low) / (estimate.high - estimate.low)
    reach = 0.0 if isnan(estimate.se) else 2 * estimate.se * widened
    if estimate.n_items * reach**2 >= _HOPELESS * max(estimate.n_items, needed) * distance**2:
        return verdict("inconclusive", f"{why}; it lies too near the limit for more items to settle")
    more = max(needed if inside else 0, ceil(estimate.n_items * (reach / distance) ** 2)) - estimate.n_items
    if more <= 0 and too_few_personas:
        return verdict("inconclusive", why)
    more = max(more, ceil(estimate.n_items / 10))
    return verdict(
        "inconclusive",
        f"{why}; {'with those, ' if too_few_personas else ''}about {more:,} more items would settle it",
        more,
    )


def _items_to_certify(figure: Figure, rule: Rule) -> int:
    """With fewer, a share of items as large as the margin could well have been missed altogether."""
    lowest, highest = limits(figure, rule)
    ideal = (0.0, 1.0) if figure.bounds == RATE else (figure.neutral or 0.0,) * 2
    room = rule.margin or min(abs(highest - ideal[0]), abs(ideal[1] - lowest))
    return ceil(log(0.025) / log(1 - room)) if 0 < room < 1 else 2
