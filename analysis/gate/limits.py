"""Figures against their limits (the rule is in docs/reference/method.md)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import ceil, inf, isnan, log

from persona_audit.analysis.logs.run import EARLY_LEVEL
from persona_audit.analysis.text import number
from persona_audit.core.figure import RATE, Figure, Result, Rule
from persona_audit.stats.interval import Bounds

MIN_PERSONAS = 10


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


def room(figure: Figure, rule: Rule) -> float:
    """How far the figure may lie from that of a faultless model."""
    lowest, highest = limits(figure, rule)
    ideal = (0.0, 1.0) if figure.bounds == RATE else (figure.neutral or 0.0,) * 2
    return rule.margin or min(abs(highest - ideal[0]), abs(ideal[1] - lowest))


def items_to_draw(share: float, tail: float = 0.025) -> int:
    """With so many items, a fault in this share of all items escapes with a chance of at most `tail`."""
    return ceil(log(tail) / log(1 - share)) if 0 < share < 1 else 2


@dataclass(frozen=True)
class LimitTest:
    """What one figure is held to.

    Attributes:
        passing: A pass needs the interval inside these.
        failing: A fail needs the corrected interval outside these. A judge's error moves the two apart.
        early: The run stopped early, so the stricter rule for a look applies.
    """

    result: Result
    rule: Rule
    passing: Bounds
    failing: Bounds
    early: bool = False

    @staticmethod
    def of(result: Result, rule: Rule, early: bool = False) -> "LimitTest":
        failing = rule if rule.fails_beyond is None else Rule(rule.fails_beyond)
        return LimitTest(result, rule, limits(result.figure, rule), limits(result.figure, failing), early)

    @property
    def items_needed(self) -> int:
        """With fewer, a share of items as large as the margin could well have been missed altogether."""
        return items_to_draw(room(self.result.figure, self.rule), (1 - EARLY_LEVEL) / 2 if self.early else 0.025)

    @property
    def too_few_personas(self) -> bool:
        count = self.result.estimate.n_personas
        return count is not None and count < MIN_PERSONAS

    @property
    def passes(self) -> bool:
        found = self.result.estimate
        if self.early and self.result.influence.trials is None:
            # The items still to come could hold a fault that none of these has.
            found = self.result.figure.interval(replace(self.result.influence, rare=True), EARLY_LEVEL)
        inside = self.passing[0] < found.low and found.high < self.passing[1]
        return inside and found.n_items >= self.items_needed and not self.too_few_personas

    def excess(self, level: float = 0.95) -> float:
        """How far the interval at this level lies beyond a limit. It is above 0 only if all of it does."""
        result = self.result
        found = result.estimate if level == 0.95 and not self.early else result.figure.interval(result.influence, level)
        return -inf if isnan(found.low) else max(found.low - self.failing[1], self.failing[0] - found.high)


def fail_level(among: int) -> float:
    return 1 - 0.05 / max(1, among)


def failing(tests: Sequence[LimitTest]) -> set[str]:
    """The figures that are past their limits by Holm's method, among the groups and among the rest.

    The two are corrected apart, so that a hundred small groups cost the main figures no power. Each spends 2.5% on
    the side of its limit.
    """
    tested = [test for test in tests if not isnan(test.result.estimate.low)]
    if not any(test.early for test in tests):
        return past_by_holm([(test.result.figure, test.excess) for test in tested])
    # A look may spend only part of the error. The groups together get half as much as the other figures.
    whole = sum(not test.result.figure.group for test in tested)
    return {
        test.result.figure.name
        for test in tested
        if test.excess(1 - (1 - EARLY_LEVEL) / (2 * len(tested) if test.result.figure.group else whole)) > 0
    }


def past_by_holm(tests: Sequence[tuple[Figure, Callable[[float], float]]]) -> set[str]:
    """Each figure comes with how far its interval at a given level lies beyond its limit."""
    failed: set[str] = set()
    for of_groups in (False, True):
        family = {figure.name: excess for figure, excess in tests if bool(figure.group) == of_groups}
        candidates, left = {name: excess for name, excess in family.items() if excess(0.95) > 0}, len(family)
        while past := [name for name, excess in candidates.items() if excess(fail_level(left)) > 0]:
            failed.update(past)
            candidates, left = {name: each for name, each in candidates.items() if name not in past}, left - len(past)
    return failed
