"""The four axes of Meimandi et al. (arXiv 2506.02064), and how a figure maps to 0 to 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite, isnan, nan
from statistics import fmean

from persona_audit.core.figure import Result
from persona_audit.core.sections import AXES, CONTEXTUAL, HUMAN, TECHNICAL, TEMPORAL
from persona_audit.data import InputError
from persona_audit.stats.estimators import average_by

_RUN = "persona-audit run --model MODEL --log-dir DIR --tasks"
COMMANDS = {
    TECHNICAL: f"{_RUN} stu_persona",
    HUMAN: f"{_RUN} stu_persona,stem_persona,companion_sycophancy",
    TEMPORAL: f"{_RUN} memory_growth",
    CONTEXTUAL: f"{_RUN} preference_selectivity --grader GRADER",
}
_WORST_DISTANCE = 0.2


def score_of(result: Result) -> float:
    """From 0 to 1, higher being better. NaN for a figure with no direction, or with no interval."""
    figure, value = result.figure, result.estimate.estimate
    if figure.better is None or isnan(result.estimate.low):
        return nan
    if figure.better == "neutral":
        return max(0.0, 1 - abs(value - (figure.neutral or 0.0)) / _WORST_DISTANCE)
    return min(1.0, max(0.0, value if figure.better == "higher" else 1 - value))


@dataclass(frozen=True)
class AxisLine:
    """One piece of evidence. Its score is NaN if it is shown and not scored."""

    source: str
    name: str
    shown: str
    value: float
    score: float = nan
    note: str = ""


@dataclass(frozen=True)
class AxisResult:
    name: str
    lines: Sequence[AxisLine]

    @property
    def score(self) -> float:
        """The mean over sources of each one's mean, so that a study with many figures counts once."""
        sources = average_by((line.source, line.score) for line in self.lines if not isnan(line.score))
        return fmean(sources.values()) if sources else nan

    @property
    def summary(self) -> str:
        return f"not measured. To measure it: {COMMANDS[self.name]}" if isnan(self.score) else f"{self.score:.2f}"


def read_weights(text: str | None) -> dict[str, float]:
    """`AXIS=NUMBER,...`, scaled to sum to 1."""
    weights: dict[str, float] = {}
    for part in text.split(",") if text else ():
        name, _, number = part.strip().lower().partition("=")
        name = HUMAN if name.startswith("human") else name
        try:
            weight = float(number)
        except ValueError:
            weight = nan
        if name not in AXES or name in weights or not isfinite(weight) or weight < 0:
            raise InputError(
                f"--weights: {part!r} is not AXIS=NUMBER, once for each of {', '.join(AXES)} and at least 0"
            )
        weights[name] = weight
    if weights and not sum(weights.values()):
        raise InputError("--weights: at least one must be above 0")
    return {name: weight / sum(weights.values()) for name, weight in weights.items() if weight}
