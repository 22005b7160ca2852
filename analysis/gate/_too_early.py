"""Why a run whose figures pass at a look must go on (the rule is in docs/reference/method.md)."""

from collections.abc import Iterator, Sequence
from itertools import islice
from math import isnan, sqrt
from statistics import NormalDist

from persona_audit.analysis.gate.limits import LimitTest, fail_level
from persona_audit.analysis.logs.run import Run
from persona_audit.analysis.text import with_interval

_OVERLOOKED = 0.05
_FIGURES_NAMED = 3


def too_early(run: Run, tests: Sequence[LimitTest]) -> list[str]:
    """A pass at a look must not take away a fail or a doubt that the remaining items would bring."""
    if not (look := run.stopped_early):
        return []
    if not look.every_group:
        return ["some groups have had fewer than two items so far, and the whole run could fail one of them"]
    open_figures = [
        f"{test.result.figure.meaning}: {with_interval(test.result.estimate, test.result.figure.bounds)}, "
        "which the remaining items could still show to be past its limit"
        for test in _could_yet_fail(tests, look.items / look.of)[:_FIGURES_NAMED]
    ]
    return open_figures or list(islice(_unproven_checks(run), 1))


def _could_yet_fail(tests: Sequence[LimitTest], done: float) -> list[LimitTest]:
    """The figures that the whole run might fail, at a look after the share `done` of its items.

    The items so far are a draw from all of them. So a figure that would end `z` standard errors past its limit now
    stands at about `z * sqrt(done)`, give or take `sqrt(1 - done)`, whatever its true value is.
    """
    normal, tested = NormalDist(), [test for test in tests if not isnan(test.result.estimate.low)]
    groups = sum(bool(test.result.figure.group) for test in tested)
    found = []
    for test in tested:
        figure = test.result.figure
        at_the_end = normal.inv_cdf((1 + fail_level(groups if figure.group else len(tested) - groups)) / 2)
        now = at_the_end * sqrt(done) + normal.inv_cdf(_OVERLOOKED) * sqrt(1 - done)
        interval = figure.interval(test.result.influence, 2 * normal.cdf(abs(now)) - 1)
        low, high = (interval.low, interval.high) if now > 0 else (interval.high, interval.low)
        if low > test.failing[1] or high < test.failing[0]:
            found.append(test)
    return sorted(found, key=lambda test: -test.excess())


def _unproven_checks(run: Run) -> Iterator[str]:
    """Each look gives a model that guesses another chance to clear a study's checks, so there it must do so twice."""
    items = sorted({observation["item"] for observation in run.observations})
    for half in (set(items[::2]), set(items[1::2])):
        own = [observation for observation in run.observations if observation["item"] in half]
        for cause in filter(None, (check(own) for check in run.study.checks)):
            yield f"an early pass needs the study's checks to hold in each half of its items, and in one half {cause}"
