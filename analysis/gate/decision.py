"""From runs to a release decision for each model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from persona_audit.analysis.gate.limits import FigureVerdict, Outcome
from persona_audit.analysis.gate.policy import Policy
from persona_audit.analysis.gate.verdict import StudyVerdict, judge_run
from persona_audit.analysis.logs.load import grouped
from persona_audit.analysis.logs.run import Logs, Run
from persona_audit.analysis.logs.settings import SYSTEM_SETTINGS
from persona_audit.analysis.text import listed, sentence

EXIT_CODES: dict[Outcome, int] = {"pass": 0, "fail": 1, "inconclusive": 3}
# The settings that make one assistant another. Other settings differ between the studies of a suite by design.
_SET_UP = ("system_prompt", "system_message", "reasoning_effort", "reasoning_tokens", "effort")
GATE_FORMAT = 1


@dataclass(frozen=True)
class ModelVerdict:
    """`reasons` says what stops a pass beyond any one study."""

    subject: str
    outcome: Outcome
    studies: Sequence[StudyVerdict]
    reasons: Sequence[str] = ()


@dataclass(frozen=True)
class Decision:
    outcome: Outcome
    models: Sequence[ModelVerdict]
    logs: Logs

    def record(self) -> dict[str, Any]:
        return {
            "format": GATE_FORMAT,
            "verdict": self.outcome,
            "models": [
                {
                    "model": model.subject,
                    "verdict": model.outcome,
                    "reasons": model.reasons,
                    "studies": list(map(_study_record, model.studies)),
                }
                for model in self.models
            ],
            "damaged": self.logs.damaged,
            "notes": self.logs.notes,
        }


def _study_record(verdict: StudyVerdict) -> dict[str, Any]:
    return {
        "study": verdict.run.name if verdict.run else verdict.title,
        "variant": verdict.run.variant if verdict.run else "",
        "verdict": verdict.outcome,
        "qualifiers": verdict.qualifiers,
        "reasons": verdict.reasons,
        "figures": [_figure_record(each) for each in verdict.figures if not each.figure.parent],
        "groups": [_figure_record(each) for each in verdict.figures if each.figure.parent],
        "worst_group": verdict.worst_group and _figure_record(verdict.worst_group),
        "variation": {name: vars(found) for name, found in verdict.variation.items()},
        "stopped_early": verdict.run and (look := verdict.run.stopped_early) and {"items": look.items, "of": look.of},
        "not_measured": verdict.not_measured,
        "settings": verdict.settings,
    }


def _figure_record(verdict: FigureVerdict) -> dict[str, Any]:
    named = {"figure": verdict.figure.name, "group": verdict.figure.group}
    found = {name: getattr(verdict.estimate, name) for name in ("estimate", "low", "high")}
    return named | {"verdict": verdict.outcome, "more_items": verdict.more_items} | found | vars(verdict.rule)


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    found = set(outcomes)
    return "fail" if "fail" in found else "pass" if found == {"pass"} else "inconclusive"


def decide(logs: Logs, policy: Policy) -> Decision:
    subjects = grouped(logs.audits, lambda run: run.subject)
    suites = {model: run.suite for run in logs.runs for model in run.suite.get("models", ())}
    present = {run.model for run in logs.audits}
    subjects |= {model: [] for model in suites if model not in present}
    models, unmet = [], list(_unmet_by_judges(logs.judge_checks, policy))
    for subject, runs in subjects.items():
        studies = [judge_run(run, policy, logs.judge_checks) for run in runs]
        planned = [
            name for suite in [run.suite for run in runs] or [suites[subject]] for name in suite.get("tasks", ())
        ]
        for name in dict.fromkeys([*policy.required, *planned]):
            if all(run.study.name != name for run in (*runs, *logs.judge_checks)):
                studies.append(StudyVerdict(name, None, "inconclusive", ["It is required, and the logs lack it."]))
        reasons = [*_mismatches(runs), *unmet]
        doubts: list[Outcome] = ["inconclusive"] if logs.damaged or reasons else []  # A damaged log could be anyone's.
        models.append(ModelVerdict(subject, worst([*(study.outcome for study in studies), *doubts]), studies, reasons))
    return Decision(worst(model.outcome for model in models), models, logs)


def _mismatches(runs: Sequence[Run]) -> Iterator[str]:
    """A model passes only as one thing: the same weights, in one set-up, in every study."""
    if not _one_covers_all(runs, _same_weights):
        served = listed(sorted({name for run in runs for name in run.served}))
        yield f"Its studies ran on different versions of the model ({served}), and no one version ran them all."
    elif not _one_covers_all(runs, lambda a, b: _same_weights(a, b) and _same_set_up(a, b)):
        yield (
            "Its studies ran with different prompts, solvers, memory systems or reasoning settings, and no one set-up "
            "ran them all."
        )


def _same_weights(a: Run, b: Run) -> bool:
    """As far as both logs say."""
    hashes = [run.suite.get("weights", {}).get(run.model) for run in (a, b)]
    return all(not ours or not theirs or ours == theirs for ours, theirs in ((a.served, b.served), hashes))


def _one_covers_all(runs: Sequence[Run], alike: Callable[[Run, Run], bool]) -> bool:
    """Whether one run of each study can be chosen so that every two of them are alike."""

    def extends(chosen: list[Run], left: list[list[Run]]) -> bool:
        fitting = [[run for run in study if all(alike(run, other) for other in chosen)] for study in left]
        return not left or (all(fitting) and any(extends([*chosen, run], fitting[1:]) for run in fitting[0]))

    return extends([], list(grouped(runs, lambda run: run.name).values()))


def _same_set_up(a: Run, b: Run) -> bool:
    # A memory system has no part in a study with no memory.
    solver = ("solver", "solver_arguments") if a.study.remembers and b.study.remembers else ()
    system = SYSTEM_SETTINGS if all(run.study.remembers or run.study.probe for run in (a, b)) else ()
    return all(a.settings.get(name) == b.settings.get(name) for name in (*_SET_UP, *solver, *system))


def _unmet_by_judges(checks: Sequence[Run], policy: Policy) -> Iterator[str]:
    """A judge that misses the policy's limits says nothing of the model, so it stops a pass and makes no fail."""
    if checks:
        policy.require_figures(checks)
    for check in checks:
        for verdict in judge_run(check, policy).figures if check.study.name in policy.limits else ():
            if verdict.outcome != "pass":
                yield f"The {check.subject} does not meet the policy. {sentence(verdict.reason)}"
