"""Trusted labels for a run's own replies: which decisions to draw, and how their labels correct its figures."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from persona_audit.analysis.logs.run import Labels, Run
from persona_audit.core.reply import Observation
from persona_audit.data import InputError
from persona_audit.data.design import digest
from persona_audit.data.files import read_table
from persona_audit.stats.labelled import Stratum

LABELS_FORMAT = 1


@dataclass(frozen=True)
class Candidate:
    """One decision of a judge that could be labelled."""

    id: str
    observation: Observation
    inquiry: str


Strata = dict[tuple[str, bool], list[Candidate]]


def _strata(run: Run) -> Strata:
    """By pool and verdict, in a random order that the log alone fixes. A draw takes the first so many."""
    strata: Strata = defaultdict(list)
    for observation in run.observations:
        for decision in run.study.judging.decisions(observation):
            name = f"label-{digest([run.reply_id(observation), run.settings, decision.inquiry])}"
            strata[decision.pool, decision.verdict].append(Candidate(name, observation, decision.inquiry))
    return {key: sorted(members, key=lambda candidate: candidate.id) for key, members in sorted(strata.items())}


def draw(run: Run, count: int | None = None) -> list[Candidate]:
    """An equal share from each pool, and a third of that from the judge's rarer verdict."""
    strata, drawn = _strata(run), []
    pools = dict.fromkeys(pool for pool, _ in strata)
    for pool in pools:
        share = (count or run.study.judging.labels) // len(pools)
        rarer, commoner = sorted((strata.get((pool, verdict), []) for verdict in (True, False)), key=len)
        few = rarer[: max(share // 3, share - len(commoner))]
        drawn += few + commoner[: share - len(few)]
    return drawn


def apply_labels(path: str, runs: Sequence[Run]) -> None:
    """Read a sheet, and correct the figures of each run for which it is filled in."""
    strata = {run: _strata(run) for run in runs}
    known = {candidate.id for own in strata.values() for members in own.values() for candidate in members}
    table, labels = read_table(path, ("id", "reply", "label")), {}
    for row in table.rows:
        if row.text("id") not in known:
            row.reject(f"{row.text('id')!r} is no judged reply in these logs")
        elif row.as_number("format", row.text("format", "1")) > LABELS_FORMAT:
            raise InputError(f"{path}: written in a newer format; upgrade persona-audit to read it")
        labels[row.text("id")] = row.as_flag("label", row.text("label")) if row.has("label") else None
    table.require_unique("id")
    table.raise_problems()
    for run, own in strata.items():
        given = {key: [labels[each.id] for each in members if each.id in labels] for key, members in own.items()}
        if not any(given.values()):
            continue
        for key, members in own.items():
            # Leaving out the hard ones would make the judge look better than it is.
            if not given[key] or not all(each.id in labels for each in members[: len(given[key])]):
                raise InputError(
                    f"{path}: rows for {run.title} are missing, or the log was judged again since they were drawn. "
                    "Restore them, or draw a new sheet"
                )
        if blank := sum(found.count(None) for found in given.values()):
            run.labels = Labels(blank=blank)
        else:
            corrected = {
                figure.name: [
                    *_weighted(own, given, figure.judged.pools[0], 1),
                    *_weighted(own, given, figure.judged.pools[1], -1),
                ]
                for figure in run.study.figures(run.observations)
                if figure.judged.pools
            }
            run.labels = Labels(sum(map(len, given.values())), strata=corrected)


def _weighted(
    strata: Strata, given: dict[tuple[str, bool], list[bool | None]], pools: Sequence[str], sign: int
) -> list[Stratum]:
    sizes = {key: len(members) for key, members in strata.items() if key[0] in pools}
    total = sum(sizes.values())
    return [
        Stratum(sign * size / total, key[1], size, len(given[key]), given[key].count(True))
        for key, size in sizes.items()
    ]
