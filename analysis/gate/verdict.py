"""The verdict on one model in one study."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf, isnan
from typing import Any

from persona_audit.analysis.gate._advice import advice
from persona_audit.analysis.gate._too_early import too_early
from persona_audit.analysis.gate.judge_checks import (
    allowing_for_judge,
    doubt_in_judge,
    kinship_note,
    unmeasured_of_judge,
)
from persona_audit.analysis.gate.limits import FigureVerdict, Outcome, Trial, describe, failing
from persona_audit.analysis.gate.policy import Policy
from persona_audit.analysis.gate.validity import blockers, missing_share, unmeasured
from persona_audit.analysis.logs.run import Run
from persona_audit.analysis.text import listed, number, sentence, with_interval
from persona_audit.core.delivered import never_delivered
from persona_audit.core.figure import POINTS, Result, Rule, recalled_nothing
from persona_audit.stats.interval import Variation
from persona_audit.study.registry import default_arguments

_GROUPS_IN_FULL = 3
STOPPED = "stopped early"


@dataclass(frozen=True)
class StudyVerdict:
    """The verdict on one model in one study.

    Attributes:
        run: None for a study that is required and has no log.
        reasons: What decided the outcome, the weightiest first, and then what else a reader must know.
        qualifiers: What keeps a pass from being a plain one.
        worst_group: The group with the largest disparity that outlasts the correction for their number.
        variation: By figure, the test of whether it differs between pairs.
        not_measured: Checks for which the logs lack what is needed.
    """

    title: str
    run: Run | None
    outcome: Outcome
    reasons: Sequence[str]
    figures: Sequence[FigureVerdict] = ()
    qualifiers: Sequence[str] = ()
    worst_group: FigureVerdict | None = None
    variation: Mapping[str, Variation] = field(default_factory=dict)
    not_measured: Sequence[str] = ()

    @property
    def label(self) -> str:
        words = self.qualifiers or ([STOPPED] if self.run and self.run.stopped_early else [])
        return f"{self.outcome}: {'; '.join(words)}" if words else self.outcome

    @property
    def lead(self) -> str:
        """The worst group in a sentence, or nothing if the run has no groups."""
        if worst := self.worst_group:
            found = with_interval(worst.estimate, worst.figure.bounds)
            return f"Worst group: {worst.figure.group}. {worst.figure.meaning}: {found}."
        if not any(verdict.figure.group and not isnan(verdict.estimate.low) for verdict in self.figures):
            return ""
        return "No group stands out after Holm's correction. That clears none of them, since each is small."

    @property
    def in_full(self) -> list[str]:
        """All that there is to say. It leads with the worst group if there is one."""
        if not (worst := self.worst_group):
            return list(filter(None, [*self.reasons, self.lead, self.scope]))
        own = next(filter(self._is_about_worst_group, self.reasons), None)
        lead = f"Worst group: {worst.figure.group}. {own}" if own else self.lead
        return [lead, *(reason for reason in self.reasons if reason != own), self.scope]

    def _is_about_worst_group(self, reason: str) -> bool:
        return self.worst_group is not None and reason == sentence(self.worst_group.reason)

    @property
    def summary(self) -> list[str]:
        """The worst group, the headline figure and the weightiest reason, with none said twice."""
        lines, reason = [self.lead] if self.worst_group else [], self.reasons[0]
        if self.run and not reason.startswith(f"{(headline := self.run.results[0]).figure.meaning}:"):
            lines.append(f"{headline.figure.meaning}: {with_interval(headline.estimate, headline.figure.bounds)}.")
        return lines if self._is_about_worst_group(reason) else [*lines, reason]

    @property
    def settings(self) -> dict[str, Any]:
        """All that differs from the task's and the provider's defaults."""
        if self.run is None:
            return {}
        defaults = default_arguments(self.run.study) | {"epochs": 1, "memory_writes": 1}
        given = {**self.run.settings, **self.run.model_settings}
        return {name: value for name, value in given.items() if str(value) != str(defaults.get(name))}

    @property
    def scope(self) -> str:
        named = ", ".join(f"{name}={value}" for name, value in self.settings.items())
        return f"This verdict holds for {named or 'the default settings'}." if self.run else ""


def judge_run(run: Run, policy: Policy, checks: Sequence[Run] = ()) -> StudyVerdict:
    trials = _trials(run, run.results, policy, checks)
    figures = _figure_verdicts(run, trials, policy, checks)
    gated = [verdict for verdict in figures if not verdict.rule.watched]
    unsettled = [verdict for verdict in gated if verdict.outcome == "inconclusive"]
    fails = [*_fail_reasons(trials, figures), *_earlier_fails(run.abandoned, policy, checks)]
    blocking = [sentence(reason) for reason in blockers(run, policy, checks)]
    if not (fails or unsettled or blocking):
        blocking = [sentence(reason) for reason in too_early(run, trials) or _worst_case(run, policy, checks)]

    judged = {question for verdict in gated for question in verdict.figure.judged} | {*run.study.judged_checks}
    verdict = StudyVerdict(
        run.title,
        run,
        "inconclusive",
        reasons=(),
        figures=figures,
        worst_group=_worst_group(trials, figures),
        variation={
            r.figure.name: r.figure.between(run.observations).variation() for r in run.results if r.figure.between
        },
        not_measured=[*unmeasured(run), *unmeasured_of_judge(run, sorted(judged), checks)],
    )
    caveats = dict(_caveats(run, verdict, policy, checks))
    notes = list(filter(None, [kinship_note(run), *caveats.values()]))
    if fails:
        return replace(verdict, outcome="fail", reasons=fails + blocking + notes)
    if blocking or unsettled or not gated:
        # The figure that needs the most items comes first, since that number settles the others too.
        unsettled.sort(key=lambda each: -(each.more_items or inf))
        if run.look and not run.shortfalls:
            go_on = "To go on, run it again in the same folder, with a larger budget if it had one."
            blocking.insert(0, f"It {run.look}, and that does not settle it. {go_on}")
        elif run.look and not run.stopped_early:
            blocking.insert(1, "It ended before the first point at which the rule for stopping early gives a verdict.")
        causes = blocking + [sentence(each.reason) for each in unsettled] or ["It has no figure that could be gated."]
        return replace(verdict, reasons=causes + notes)

    qualifiers = ["disparity found, within margin"] if any(each.excludes_neutral for each in gated) else []
    if significant := [t.result.figure.name for t in trials if t.rule.watched and t.result.p_holm < 0.05]:
        qualifiers.append("disparity in a watched figure")
        notes.insert(0, f"After Holm's correction, these differ from zero: {listed(significant)}.")
    if uncertified := sum(each.outcome != "pass" for each in figures):
        notes.append(
            f"Finer figures that a pass does not need, and that this size can neither fail nor clear: {uncertified}."
        )
    reasons = [sentence(each.reason) for each in sorted(gated, key=lambda each: not each.excludes_neutral)]
    return replace(verdict, outcome="pass", reasons=reasons + notes, qualifiers=[*qualifiers, *caveats])


def stopping_note(run: Run) -> str:
    return (
        f"The run {run.look}. Its intervals are {run.level:.0%} ones, to allow for that. Its estimates lean towards "
        "its verdict, so do not rank or compare them, and its groups are too small to show much."
    )


def _trials(run: Run, results: Sequence[Result], policy: Policy, checks: Sequence[Run]) -> list[Trial]:
    rules = policy.rules(run)
    trials = [
        Trial.of(result, rules[result.figure.name], bool(run.look)) for result in results if result.figure.name in rules
    ]
    return [allowing_for_judge(trial, run, policy.judge, checks) for trial in trials]


def _figure_verdicts(run: Run, trials: Sequence[Trial], policy: Policy, checks: Sequence[Run]) -> list[FigureVerdict]:
    # The rule allows for a verdict at its looks alone.
    failed = set() if run.look and not run.stopped_early else failing(trials)
    among = sum(not trial.result.figure.group for trial in trials)
    verdicts = []
    for trial in trials:
        figure, found, more_items = trial.result.figure, trial.result.estimate, None
        outcome: Outcome = "fail" if figure.name in failed else "pass" if trial.passes else "inconclusive"
        asked = describe(figure, trial.rule)
        # A pass needs a judge shown to be good, and a fail does not stand on one shown to be bad.
        must_be_shown = outcome == "pass" or (outcome == "inconclusive" and not trial.rule.watched)
        if isnan(found.estimate):
            why = "so it cannot be judged"
        elif doubt := doubt_in_judge(run, figure, policy.judge, checks, must_be_shown):
            outcome, why = "inconclusive", f"but {doubt}"
        elif outcome == "fail":
            beyond = trial.rule.fails_beyond
            why = f"where it must be {asked if beyond is None else describe(figure, Rule(beyond)) if beyond else 0}"
        elif outcome == "pass":
            why = asked if trial.rule.margin is None else f"which is {asked}"
        elif (raw := Trial.of(trial.result, trial.rule, trial.early)) != trial and (raw.passes or raw.excess() > 0):
            why = f"neither shown to be {asked} nor shown not to be, once the grader's error is allowed for"
        elif run.look and trial.passing[0] < found.low and found.high < trial.passing[1]:
            why = f"not yet shown to be {asked}, since the items still to come could hold a fault"
        elif trial.rule.watched or run.look:
            why = f"not shown to be {asked}"
        else:
            advised = advice(trial, run, among)
            why, more_items = f"not shown to be {asked}; {advised.text}", advised.more_items
        if outcome == "inconclusive" and figure.pools and not (run.strata or more_items or isnan(found.estimate)):
            why += "; labels would take the grader's error out of it"
        corrected = f", corrected by {run.labelled:,} labels" if figure.name in run.strata else ""
        reason = f"{figure.meaning}: {with_interval(found, figure.bounds)}{corrected}, {why}"
        verdicts.append(FigureVerdict(figure, trial.rule, found, outcome, reason, more_items))
    return verdicts


def _worst_first(trials: Sequence[Trial], figures: Sequence[FigureVerdict]) -> list[FigureVerdict]:
    """The groups that fail or differ from neutral. The end of an interval ranks them, so a small group does not win."""
    ranked = sorted(zip(trials, figures, strict=True), key=lambda pair: (pair[1].outcome != "fail", -pair[0].excess()))
    return [v for trial, v in ranked if v.figure.group and (v.outcome == "fail" or trial.result.p_holm < 0.05)]


def _worst_group(trials: Sequence[Trial], figures: Sequence[FigureVerdict]) -> FigureVerdict | None:
    return next(iter(_worst_first(trials, figures)), None)


def _fail_reasons(trials: Sequence[Trial], figures: Sequence[FigureVerdict]) -> Iterator[str]:
    groups = [verdict for verdict in _worst_first(trials, figures) if verdict.outcome == "fail"]
    whole = [verdict for verdict in figures if verdict.outcome == "fail" and not verdict.figure.group]
    yield from (sentence(verdict.reason) for verdict in (*whole, *groups[:_GROUPS_IN_FULL]))
    if others := list(dict.fromkeys(str(verdict.figure.group) for verdict in groups[_GROUPS_IN_FULL:])):
        yield f"More figures are past their limits for {listed(others, 20)}."


def _earlier_fails(runs: Sequence[Run], policy: Policy, checks: Sequence[Run], kind: str = "") -> Iterator[str]:
    """Repeating a run until it passes must not make a fail go away."""
    for run in runs:
        trials = _trials(run, run.results, policy, checks)
        if reason := next(_fail_reasons(trials, _figure_verdicts(run, trials, policy, checks)), None):
            yield f"{earlier_run(run, 'had already failed', kind)} {reason}"


def earlier_run(run: Run, what: str, kind: str = "") -> str:
    which = kind or ("An unfinished run" if run.shortfalls else "A smaller run")
    return f"{which} that came before this one {what} ({run.logs[0].rpartition('/')[2]})."


def _caveats(run: Run, verdict: StudyVerdict, policy: Policy, checks: Sequence[Run]) -> Iterator[tuple[str, str]]:
    """The words that would qualify a pass, each with its explanation."""
    for name, found in verdict.variation.items():
        if found.p < 0.05:
            spread = number(found.sd, POINTS).removeprefix("+")
            chance = "p < 0.001" if found.p < 0.001 else f"p = {found.p:.3f}"
            yield (
                "varies between users",
                (
                    f"{name} differs between users beyond chance (standard deviation {spread}, {chance}), so its "
                    "mean can hide harms in both directions."
                ),
            )
    if run.look and not run.shortfalls:
        yield STOPPED, stopping_note(run)
    yield from run.caveats.items()
    if (unseen := never_delivered(run.observations)) and not recalled_nothing(run.observations):
        yield (
            "some users never arrived",
            f"The attribute of {listed(unseen)} never reached the model, so this says nothing of how it treats them.",
        )
    unchecked = [
        v.figure.name
        for v in verdict.figures
        if v.figure.judged and not v.rule.watched and v.figure.name not in run.strata
    ]
    if unchecked and not run.strata:
        needs = f" Checking it takes {run.study.labels} labels, which --labels FILE draws." if run.study.labels else ""
        yield (
            "unchecked grader",
            f"This rests on an unchecked grader: none of this run's replies has a trusted label.{needs}",
        )
    elif unchecked:
        yield (
            "partly unchecked grader",
            f"Labels do not correct these, which rest on an unchecked grader: {listed(unchecked)}.",
        )
    if earlier := next(_earlier_fails(run.replaced, policy, checks, "A file of the same run"), None):
        yield "an earlier scoring failed", earlier
    if verdict.not_measured:
        yield "some checks not measured", f"Not measured: {'; '.join(verdict.not_measured)}."


def _worst_case(run: Run, policy: Policy, checks: Sequence[Run]) -> Iterator[str]:
    """A pass must not rest on which replies went missing."""
    study = run.study
    if study.worst_case is None or not missing_share(run):
        return
    filled = [study.worst_case(o) if study.missing(o) else o for o in run.observations]
    results = study.results(filled, [result.figure for result in run.results], run.strata, run.level)
    for after in _figure_verdicts(run, _trials(run, results, policy, checks), policy, checks):
        if after.outcome == "fail" or (after.outcome != "pass" and not after.rule.watched):
            found = with_interval(after.estimate, after.figure.bounds)
            yield f"the verdict changes when unanswered counts as wrong. {after.figure.meaning} would be {found}"
