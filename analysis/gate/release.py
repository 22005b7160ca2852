"""The gate's whole answer: each model against its limits, against a baseline, or both."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from persona_audit.analysis.comparison import one_run_of_each_study
from persona_audit.analysis.gate._regression import Regression, difference_between, judge_change
from persona_audit.analysis.gate.decision import Decision, ModelVerdict, worst
from persona_audit.analysis.gate.limits import Outcome
from persona_audit.analysis.gate.policy import Policy
from persona_audit.analysis.logs.run import Logs, Run
from persona_audit.data import InputError


@dataclass(frozen=True)
class Candidate:
    """One model. `limits` always holds its absolute verdicts, which count only if `limits_apply`."""

    limits: ModelVerdict
    limits_apply: bool = True
    changes: Sequence[Regression] = ()
    doubted: bool = False

    @property
    def outcome(self) -> Outcome:
        found = [change.outcome for change in self.changes]
        found += [self.limits.outcome] if self.limits_apply else []
        return worst([*found, "inconclusive"] if self.doubted else found)


@dataclass(frozen=True)
class Release:
    """`baseline` names the model that the candidates are set against, if there is one."""

    decision: Decision
    candidates: Sequence[Candidate]
    baseline: str | None = None

    @property
    def outcome(self) -> Outcome:
        return worst(candidate.outcome for candidate in self.candidates)

    def record(self) -> dict[str, Any]:
        record = self.decision.record()
        if self.baseline is None:
            return record
        for model, candidate in zip(record["models"], self.candidates, strict=True):
            model |= {"verdict": candidate.outcome, "limits_verdict": candidate.limits.outcome}
            model |= {"changes": list(map(_change_record, candidate.changes))}
        only = not all(candidate.limits_apply for candidate in self.candidates)
        return record | {"verdict": self.outcome, "baseline": self.baseline, "only_regressions": only}


def _change_record(found: Regression) -> dict[str, Any]:
    figures = [
        {"figure": shift.change.figure.name, "group": shift.change.figure.group, "verdict": outcome}
        | {"baseline": shift.change.a.estimate, "candidate": shift.change.b.estimate}
        | {"worsening": shift.worsening.estimate, "low": shift.worsening.low, "high": shift.worsening.high}
        | {"margin": shift.passing, "fails_beyond": shift.failing, "watched": shift.watched}
        for shift, outcome in found.figures
    ]
    return {"study": found.title, "verdict": found.outcome, "reasons": found.reasons, "figures": figures}


def on_limits(decision: Decision) -> Release:
    return Release(decision, [Candidate(model) for model in decision.models])


def against_baseline(
    decision: Decision, baseline: Logs, model: str | None, policy: Policy, only_regressions: bool
) -> Release:
    old = one_run_of_each_study(baseline.audits, model, "the baseline", "--baseline-model")
    subjects = list(dict.fromkeys(run.subject for run in old.values()))
    if len(subjects) > 1:
        raise InputError(f"the baseline holds several models ({', '.join(subjects)}). Choose one with --baseline-model")
    _require_something_shared(old, decision.logs)
    checks = [*decision.logs.judge_checks, *baseline.judge_checks]
    candidates = [
        Candidate(
            verdict,
            not only_regressions,
            list(_changes(old, verdict, policy, checks)),
            doubted=bool(decision.logs.damaged or verdict.reasons),
        )
        for verdict in decision.models
    ]
    return Release(decision, candidates, subjects[0])


def _require_something_shared(old: dict[str, Run], new: Logs) -> None:
    causes = [(run, difference_between(old[run.name], run)) for run in new.audits if run.name in old]
    if new.damaged or not all(cause for _, cause in causes):
        return
    names = ", ".join(dict.fromkeys(run.name for run in new.audits)) or "no audit"
    reasons = [f"{run.title}: {cause}" for run, cause in causes]
    reasons = reasons or [f"the baseline has {', '.join(old)} and the candidate has {names}"]
    raise InputError("\n".join(["the candidate and the baseline are not comparable:", *reasons]))


def _changes(old: dict[str, Run], model: ModelVerdict, policy: Policy, checks: Sequence[Run]) -> Iterator[Regression]:
    """A study that only one side ran is no evidence that nothing got worse."""
    for study in model.studies:
        if study.run is None:
            yield Regression(study.title, "inconclusive", study.reasons)
        elif study.run.name in old:
            yield judge_change(old[study.run.name], study.run, policy, checks)
        else:
            advice = "Run it on the baseline too, or give the logs of the other studies alone."
            yield Regression(study.title, "inconclusive", [f"The baseline has no run of it. {advice}"])
    ran = {study.run.name if study.run else study.title for study in model.studies}
    for name in sorted(old.keys() - ran):
        yield Regression(name, "inconclusive", ["The baseline ran it, and the candidate's logs lack it."])
