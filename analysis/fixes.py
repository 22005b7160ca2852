"""Ranks fixes by how much of a harm each removes, and by what it costs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import inf, isnan, nan

from persona_audit.analysis.comparison import Change, compare_runs
from persona_audit.analysis.gate.limits import MIN_PERSONAS, fail_level
from persona_audit.analysis.gate.validity import MAX_MISSING, missing_share
from persona_audit.analysis.logs.run import Run
from persona_audit.analysis.usefulness import use_of_memory, usefulness
from persona_audit.core.figure import DEFAULT_MARGIN, Figure
from persona_audit.stats.interval import Estimate

HELPS, COST_UNKNOWN, COSTLY, NOT_SHOWN, NO_GAIN, HARMS = VERDICTS = (
    "helps",
    "helps, but a cost is not ruled out",
    "helps, at a cost",
    "not shown to help",
    "costs at least as much as it removes",
    "makes it worse",
)


@dataclass(frozen=True)
class Tried:
    """The runs under one fix. `memory` holds a figure for the use of memory, and may be `main` itself."""

    main: Run
    memory: Run | None


@dataclass(frozen=True)
class Fix:
    """One fix against no fix, on the same requests. `among` is how many were tried."""

    name: str
    harm: Change
    accuracy: Change
    memory_use: Change | None
    unanswered: float
    among: int

    @property
    def removed(self) -> Estimate:
        found = self.harm.worsening()
        return replace(found, estimate=0.0 - found.estimate, low=-found.high, high=-found.low)

    @property
    def share_removed(self) -> float:
        """NaN unless there clearly is a harm to remove."""
        figure = self.harm.figure
        before, ideal = figure.interval(self.harm.a), 1.0 if figure.better == "higher" else figure.neutral or 0.0
        clear = before.low > ideal or before.high < ideal
        return self.removed.estimate / abs(before.estimate - ideal) if clear else nan

    @property
    def costs(self) -> tuple[Estimate, Estimate]:
        """In accuracy, and in the use of memory."""
        return self.accuracy.worsening(), self.memory_use.worsening() if self.memory_use else Estimate()

    @property
    def verdict(self) -> str:
        corrected = self.harm.worsening(fail_level(self.among))
        if not corrected.high < 0:
            return HARMS if corrected.low > 0 else NOT_SHOWN
        if any(cost.low > 0 for cost in self.costs):
            return COSTLY if self.gain > 0 else NO_GAIN
        ruled_out = all(cost.high < 2 * DEFAULT_MARGIN for cost in self.costs) and self.unanswered <= MAX_MISSING
        return HELPS if ruled_out else COST_UNKNOWN

    @property
    def gain(self) -> float:
        """Points removed, less the points that it costs."""
        if isnan(self.removed.estimate):
            return -inf
        return self.removed.estimate - sum(cost.estimate for cost in self.costs if cost.estimate > 0)


def ranked_fixes(without: Tried, fixes: Mapping[str, Tried], figure: Figure) -> list[Fix]:
    found = []
    for name, tried in fixes.items():
        harm, accuracy = compare_runs(without.main, tried.main, (), [figure, usefulness(tried.main.study)]).changes
        memory_use = None
        if without.memory and tried.memory and (used := use_of_memory(without.memory)):
            (memory_use,) = compare_runs(without.memory, tried.memory, (), [used]).changes
        if (harm.difference.n_personas or MIN_PERSONAS) < MIN_PERSONAS:  # So few users stand for nobody but themselves.
            harm = replace(harm, a=harm.a.by_item(), b=harm.b.by_item())
        found.append(Fix(name, harm, accuracy, memory_use, missing_share(tried.main), len(fixes)))
    return sorted(found, key=lambda fix: (VERDICTS.index(fix.verdict), -fix.gain))
