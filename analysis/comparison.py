"""Paired differences between two runs, over the cells that they share."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from math import isnan, nan

from persona_audit.analysis.logs.load import Locations, grouped, label, load_undamaged
from persona_audit.analysis.logs.run import Run
from persona_audit.core.figure import Figure, Scale, influences_of, is_one_design
from persona_audit.core.reply import Observation
from persona_audit.data import InputError
from persona_audit.stats.interval import Estimate, Influence, weighted_sum
from persona_audit.study.definition import Study


@dataclass(frozen=True)
class Change:
    """A figure in both runs, on the shared cells. `difference` is B minus A."""

    figure: Figure
    a: Influence
    b: Influence

    @property
    def bounds(self) -> Scale:
        return self.figure.bounds.of_differences

    @property
    def difference(self) -> Estimate:
        return (self.b - self.a).interval(self.bounds[:2])

    def worsening(self, level: float = 0.95) -> Estimate:
        """How much worse B is than A. For a gap, that is how much further it lies from its neutral value."""
        if self.figure.better != "neutral":
            change = self.a - self.b if self.figure.better == "higher" else self.b - self.a
            return change.interval(self.bounds[:2], level)
        # |B| - |A| is the larger, over B's two signs, of the smaller over A's. Each end of the interval follows suit.
        neutral = self.figure.neutral or 0.0
        b, a = (replace(side, estimate=side.estimate - neutral) for side in (self.b, self.a))
        signed = [[weighted_sum([(s, b), (t, a)]).interval(self.bounds[:2], level) for t in (1, -1)] for s in (1, -1)]
        ends = {
            end: max(min(getattr(each, end) for each in row) for row in signed) for end in ("estimate", "low", "high")
        }
        furthest = max(abs(bound - neutral) for bound in self.figure.bounds[:2])
        ends = {end: value if isnan(value) else min(furthest, max(-furthest, value)) for end, value in ends.items()}
        return replace(signed[0][1], se=nan, p=nan, **ends)


@dataclass(frozen=True)
class Comparison:
    """Two runs of a study. Both have `shared` samples, and both answered `answered` of them."""

    a: Run
    b: Run
    shared: int
    answered: int
    changes: Sequence[Change]


def why_incomparable(a: Run, b: Run) -> str | None:
    return next(_differences(a, b), None)


def _differences(a: Run, b: Run) -> Iterator[str]:
    if a.version != b.version:
        yield f"the task versions differ ({a.version} and {b.version})"
    if not (is_one_design(a.observations) and is_one_design(b.observations)):
        yield "one run mixes samples made from different data or settings"
    for name, meaning in (("answer", "answer modes"), ("judge", "judges")):
        if a.distinct(name) and b.distinct(name) and a.distinct(name) != b.distinct(name):
            yield f"the {meaning} differ ({', '.join(a.distinct(name))} and {', '.join(b.distinct(name))})"
    if any(a.settings.get(name) != b.settings.get(name) for name in ("score", "score_range")):
        yield "they compare different scores"
    if a.settings.get("model_roles") != b.settings.get("model_roles"):
        yield "the wrapped task had different graders or helpers"
    stimuli = {o["sample"]: o["stimulus"] for o in a.observations}
    shared = [o for o in b.observations if o["sample"] in stimuli]
    if not shared:
        yield "they share no samples; use the same items, personas and seed"
    if changed := next((o["sample"] for o in shared if o["stimulus"] != stimuli[o["sample"]]), None):
        yield f"the data differ: sample {changed} has another prompt, memory or key in each"


def compare_runs(a: Run, b: Run, only: Collection[str] | None = None, more: Sequence[Figure] = ()) -> Comparison:
    """The change in every figure that both runs have, or in those named, which may be a group's, and in `more`."""
    if cause := why_incomparable(a, b):
        raise InputError(f"the {a.name} runs are not comparable: {cause}")

    def samples(run: Run, answered: bool) -> set[str]:
        return {o["sample"] for o in run.observations if not (answered and run.study.missing.counts(o) == 1)}

    def within(run: Run, kept: set[str]) -> list[Observation]:
        return [o for o in run.observations if o["sample"] in kept]

    shared, answered = (samples(a, flag) & samples(b, flag) for flag in (False, True))
    views = {flag: (within(a, kept), within(b, kept)) for flag, kept in ((True, shared), (False, answered))}
    listed = Study.main_figures if only is None else Study.all_figures
    in_b = {figure.name for figure in listed(b.study, b.observations)}
    figures = [f for f in listed(a.study, a.observations) if f.name in in_b and (only is None or f.name in only)]
    figures, found = [*figures, *more], {}
    for flag, sides in views.items():
        own = [figure for figure in figures if figure.counts_unanswered == flag]
        for figure, *both in zip(own, *(influences_of(own, side) for side in sides), strict=True):
            found[figure.name] = Change(figure, *both)
    changes = [found[figure.name] for figure in figures]
    return Comparison(a, b, len(shared), len(answered), changes)


def compare_logs(
    a: Locations, b: Locations, model_a: str | None = None, model_b: str | None = None
) -> tuple[list[Comparison], list[str]]:
    """One comparison for each study on both sides, and notes on what limits them."""
    first, second = _side("A", a, model_a), _side("B", b, model_b)
    label([*first.values(), *second.values()])
    comparisons = [compare_runs(first[name], second[name]) for name in first if name in second]
    if not comparisons:
        raise InputError(f"the runs are not comparable: A has {', '.join(first)} and B has {', '.join(second)}")
    notes = [f"{name} is on one side only." for name in sorted(first.keys() ^ second.keys())]
    for side, runs in (("A", first), ("B", second)):
        notes += [
            f"{side}'s {name} is unfinished: {'; '.join(r.shortfalls)}." for name, r in runs.items() if r.shortfalls
        ]
        notes += [
            f"{side}'s {name} {r.look}, which exaggerates its figures." for name, r in runs.items() if r.stopped_early
        ]
    for each in comparisons:
        if 2 * each.shared < min(len({o["sample"] for o in run.observations}) for run in (each.a, each.b)):
            notes.append(
                f"The runs of {each.a.name} share only {each.shared:,} samples. To compare more, give both the same "
                "n_items and seed, and run them without --stop-early."
            )
    return comparisons, notes


def _side(side: str, locations: Locations, model: str | None) -> dict[str, Run]:
    logs = load_undamaged(locations)
    return one_run_of_each_study(logs.audits or logs.runs, model, side, f"--model-{side.lower()}")


def one_run_of_each_study(runs: Sequence[Run], model: str | None, side: str, option: str) -> dict[str, Run]:
    """`side` is what messages call these runs, and `option` is how a user names the model."""
    own = [run for run in runs if model in (None, run.model, run.subject)]
    if not own:
        raise InputError(f"{side} holds no run of {model or 'a model'}")
    studies = grouped(own, lambda run: run.name)
    for name, found in studies.items():
        if len(found) > 1:
            listing = "; ".join(f"{run.subject} {run.variant}".strip() for run in found)
            raise InputError(f"{side} holds several {name} runs ({listing}). Give one log, or {option}")
    return {name: found[0] for name, found in studies.items()}
