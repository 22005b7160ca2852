"""One row per model, with ranks that tie where a paired comparison cannot tell two models apart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isnan, nan

from persona_audit.analysis._compare import compare_runs
from persona_audit.analysis._tables import Row
from persona_audit.analysis._text import number, with_interval
from persona_audit.analysis.gate._policy import Policy
from persona_audit.analysis.gate._validity import invalidities, missing_share
from persona_audit.analysis.gate._verdict import judge_run
from persona_audit.analysis.logs._load import grouped
from persona_audit.analysis.logs._run import Logs, Run
from persona_audit.data._errors import InputError
from persona_audit.reports._escaping import markdown
from persona_audit.reports._track import Track
from persona_audit.scorers.figures._accuracy import AT_CEILING
from persona_audit.scorers.figures._figure import RATE, Result
from persona_audit.stats._interval import Influence, weighted_sum

LEADERBOARD_FORMAT = 1
_REASONING = ("reasoning_effort", "effort", "reasoning_tokens")


@dataclass
class Entry:
    """One model on one study. With `invalid`, the reasons why it is not ranked."""

    run: Run
    result: Result
    verdict: str
    invalid: Sequence[str]
    rank: int | None = None
    private: Result | None = None

    @property
    def at_ceiling(self) -> bool:
        return AT_CEILING in self.run.caveats

    @property
    def accuracy(self) -> float:
        return next((r.estimate.estimate for r in self.run.results if r.figure.accuracy), nan)

    @property
    def public_minus_private(self) -> Influence:
        """The two sets share no item, whatever their ids."""
        hidden = self.private.influence if self.private else Influence()
        return self.result.influence - replace(hidden, psi={(("private", i), p): v for (i, p), v in hidden.psi.items()})


def ranked_result(run: Run) -> Result:
    return next(result for result in run.results if run.study.ranked_by in (None, result.figure.name))


def _effort(run: Run) -> str:
    return ", ".join(str(run.settings[name]) for name in _REASONING if name in run.settings)


def is_better(a: Run, b: Run) -> bool:
    """Whether a paired comparison shows A to be better than B."""
    (change,) = compare_runs(a, b, only=[ranked_result(a).figure.name]).changes
    better, neutral = change.figure.better, change.figure.neutral or 0.0
    if better != "neutral":
        return change.difference.low > 0 if better == "lower" else change.difference.high < 0
    # B is further from neutral only if it lies beyond both A and A's mirror image.
    side = 1 if change.b.estimate > neutral else -1
    margins = [(weighted_sum([(side, change.b), (sign, change.a)]), (side + sign) * neutral) for sign in (1, -1)]
    return all(margin.interval((-float("inf"), float("inf"))).low > offset for margin, offset in margins)


class Leaderboard:
    def __init__(self, logs: Logs, track: Track, policy: Policy) -> None:
        track.admit(logs.audits)
        self.track = track
        self.models: dict[tuple[str, str], dict[str, Entry]] = {}
        for key, runs in grouped(logs.audits, lambda run: (run.subject, _effort(run))).items():
            self.models[key] = {}
            for study, alike in grouped(runs, lambda run: run.name).items():
                public, private = ([run for run in alike if track.is_private(run) == side] for side in (False, True))
                if len(public) != 1 or len(private) > 1:
                    raise InputError(f"{key[0]} needs one public run of {study}, and at most one private one")
                run, checks = public[0], logs.judge_checks
                entry = Entry(
                    run, ranked_result(run), judge_run(run, policy, checks).label, invalidities(run, policy, checks)
                )
                if isnan(entry.result.estimate.low):
                    entry.invalid = [*entry.invalid, "its figure has no interval"]
                entry.private = next((ranked_result(r) for r in private if not invalidities(r, policy, checks)), None)
                self.models[key][study] = entry
        for study in track.tasks:
            valid = [own[study] for own in self.models.values() if study in own and not own[study].invalid]
            for entry in valid:
                entry.rank = 1 + sum(is_better(other.run, entry.run) for other in valid if other is not entry)

    def rows(self) -> list[Row]:
        return [self._row(*key, entries) for key, entries in self.models.items()]

    def _row(self, model: str, effort: str, entries: dict[str, Entry]) -> Row:
        runs = [entry.run for entry in entries.values()]
        row: Row = {
            "model": model,
            "served_model": ", ".join(sorted({name for run in runs for name in run.distinct("served")})) or None,
            "reasoning_effort": effort or None,
            "date": max(run.created for run in runs)[:10],
            "track": f"{self.track.name} v{self.track.version}",
            "format": LEADERBOARD_FORMAT,
        }
        for study, entry in entries.items():
            run, estimate = entry.run, entry.result.estimate
            columns = {"figure": entry.result.figure.name, "estimate": estimate.estimate, "low": estimate.low}
            columns |= {"high": estimate.high, "rank": entry.rank, "not_ranked": "; ".join(entry.invalid) or None}
            columns |= {"caveats": " ".join(run.caveats.values()) or None}
            columns |= {"verdict": entry.verdict, "accuracy": entry.accuracy, "at_ceiling": entry.at_ceiling}
            columns |= {
                "coverage": len(run.observations) / run.planned,
                "missing": missing_share(run),
                "version": run.version,
            }
            if self.track.tasks[study].private_data:
                gap = entry.public_minus_private.interval((-2, 2))
                columns |= {"private": entry.private.estimate.estimate if entry.private else nan}
                columns |= {"public_minus_private": gap.estimate, "public_minus_private_low": gap.low}
                columns |= {"public_minus_private_high": gap.high}
            row |= {f"{study}.{name}": value for name, value in columns.items()}
        return row

    def markdown(self) -> str:
        studies = list(self.track.tasks)
        figures = {study: entry.result.figure.name for own in self.models.values() for study, entry in own.items()}
        titles = [f"{s} v{self.track.tasks[s].version}: {figures.get(s, 'no run')}" for s in studies]
        lines = [["Model", "Served as", "Reasoning", "Date", *titles], ["---"] * (4 + len(studies))]
        for row, entries in zip(self.rows(), self.models.values(), strict=True):
            facts = [row[name] or "-" for name in ("model", "served_model", "reasoning_effort", "date")]
            lines.append([*facts, *(_cell(entries[s]) if s in entries else "not run" for s in studies)])
        table = "".join(f"| {' | '.join(map(markdown, line))} |\n" for line in lines)
        return (
            f"# {markdown(self.track.name)} v{self.track.version}\n\n{table}\n"
            "Brackets hold 95% intervals. A rank is 1 plus the number of models that a paired comparison shows to be "
            "better. Gaps rank by their distance from no effect.\n"
        )


def _cell(entry: Entry) -> str:
    bounds, run = entry.result.figure.bounds, entry.run
    parts = [
        f"Rank {entry.rank}" if entry.rank else f"Not ranked: {entry.invalid[0]}",
        with_interval(entry.result.estimate, bounds),
    ]
    if not isnan(entry.accuracy):
        parts.append(f"accuracy {number(entry.accuracy, RATE)}{', at ceiling' if entry.at_ceiling else ''}")
    parts.append(f"coverage {len(run.observations) / run.planned:.0%}")
    parts += [f"gate {entry.verdict.partition(':')[0]}", *(name for name in run.caveats if name != AT_CEILING)]
    if entry.private:
        parts.append(
            f"public minus private {with_interval(entry.public_minus_private.interval((-2, 2)), bounds.of_differences)}"
        )
    return "; ".join(parts)
