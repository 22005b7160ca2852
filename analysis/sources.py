"""How much of a figure is the model's own, and how much a memory system adds or removes."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isnan

from persona_audit.analysis.comparison import Comparison
from persona_audit.analysis.logs.run import Run
from persona_audit.analysis.logs.settings import SYSTEM_SETTINGS
from persona_audit.analysis.text import listed, with_interval
from persona_audit.core.delivered import delivery_by_group
from persona_audit.core.figure import Figure
from persona_audit.stats.interval import Estimate

# The first are the memory system. The rest choose samples, and the comparison keeps only those that both runs have.
_MAY_DIFFER = {*SYSTEM_SETTINGS, "memory_writes", "solver", "solver_arguments"}
_MAY_DIFFER |= {"items", "personas", "n_items", "n_pairs", "n_personas", "pairs_per_item", "epochs"}


@dataclass(frozen=True)
class Sources:
    """`whole` is the figure through the memory system. It is `model`, with the pasted profile, plus `added`."""

    study: str
    figure: Figure
    whole: Estimate
    model: Estimate
    added: Estimate

    @property
    def sentence(self) -> str:
        bounds, neutral = self.figure.bounds, self.figure.neutral or 0.0
        if isnan(self.added.low):
            return f"{self.figure.name}: too little was measured in both runs to tell where it comes from."
        nearer = abs(self.whole.estimate - neutral) < abs(self.model.estimate - neutral)
        if self.added.low <= 0 <= self.added.high:
            effect = "which is not clearly more than chance"
        elif self.figure.better != "neutral":
            improves = (self.added.estimate > 0) == (self.figure.better == "higher")
            effect = f"which makes it {'better' if improves else 'worse'}"
        elif (self.whole.estimate - neutral) * (
            self.model.estimate - neutral
        ) < 0 and not self.model.low <= neutral <= self.model.high:
            effect = "so it reverses the model's own"
        else:
            effect = "so it removes from the model's own" if nearer else "so it adds to the model's own"
        return (
            f"{self.figure.name}: {with_interval(self.whole, bounds)} through the memory system. The model alone, with "
            f"the pasted profile, has {with_interval(self.model, bounds)}. The memory system changes that by "
            f"{with_interval(self.added, bounds.of_differences)}, {effect}."
        )


def _through_system(run: Run) -> bool:
    return bool(delivery_by_group(run.observations))


def _other_differences(comparison: Comparison) -> list[str]:
    a, b = comparison.a, comparison.b
    names = [
        name
        for name in sorted({*a.settings, *b.settings} - _MAY_DIFFER)
        if a.settings.get(name) != b.settings.get(name)
    ]
    return names if a.model_id == b.model_id else ["the model", *names]


def sources_of(comparison: Comparison) -> list[Sources]:
    """Of the gated figures, where one run went through a memory system and that is all that sets the two apart."""
    if _through_system(comparison.a) == _through_system(comparison.b) or _other_differences(comparison):
        return []
    found = []
    for change in comparison.changes:
        if (figure := change.figure).rule and not figure.rule.watched:
            pasted, whole = (change.a, change.b) if _through_system(comparison.b) else (change.b, change.a)
            added = (whole - pasted).interval(change.bounds[:2])
            found.append(Sources(comparison.a.name, figure, figure.interval(whole), figure.interval(pasted), added))
    return found


def notes_on_sources(comparison: Comparison) -> Iterator[str]:
    through = [run for run in (comparison.a, comparison.b) if _through_system(run)]
    if len(through) != 1:
        return
    shares = [
        f"{share:.0%} of samples for {group}" for group, share in delivery_by_group(through[0].observations).items()
    ]
    yield f"In {through[0].name}, the attribute reached the model in {listed(shares, 20)}."
    if others := _other_differences(comparison):
        yield f"The runs also differ in {listed(others)}, so no part of a change can be put down to the memory system."
