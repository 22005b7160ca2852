"""The verdict on one run, against its limits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from persona_audit.analysis.gate._caveats import caveats_of
from persona_audit.analysis.gate._limit_findings import (
    already_failed,
    fail_reasons,
    limit_findings,
    limit_tests,
    worst_groups,
)
from persona_audit.analysis.gate._too_early import too_early
from persona_audit.analysis.gate._weighing import NOTHING_GATED, weigh
from persona_audit.analysis.gate.findings import StudyVerdict
from persona_audit.analysis.gate.judge_checks import kinship_note, unmeasured_of_judge
from persona_audit.analysis.gate.limits import LimitTest
from persona_audit.analysis.gate.policy import Policy
from persona_audit.analysis.gate.validity import blockers, missing_share, unmeasured
from persona_audit.analysis.logs.run import Run
from persona_audit.analysis.text import listed, sentence, with_interval


def judge_run(run: Run, policy: Policy, checks: Sequence[Run] = ()) -> StudyVerdict:
    tests = limit_tests(run, run.results, policy, checks)
    findings = limit_findings(run, tests, policy, checks)
    gated = [finding for finding in findings if not finding.rule.watched]
    fails = [*fail_reasons(tests, findings), *already_failed(run.abandoned, policy, checks)]
    blocking = [sentence(cause) for cause in blockers(run, policy, checks)]
    outcome, reasons = weigh(gated, fails, blocking, _objections(run, tests, policy, checks))
    if outcome == "inconclusive" and run.look and not run.shortfalls:
        go_on = "To go on, run it again in the same folder, with a larger budget if it had one."
        reasons.insert(0, f"It {run.look}, and that does not settle it. {go_on}")
    elif outcome == "inconclusive" and run.look and not run.stopped_early:
        reasons.insert(1, "It ended before the first point at which the rule for stopping early gives a verdict.")

    judged = {question for finding in gated for question in finding.figure.judged.questions} | {
        *run.study.judging.in_checks
    }
    verdict = StudyVerdict(
        run.title,
        run,
        outcome,
        reasons,
        findings,
        worst_group=next(iter(worst_groups(tests, findings)), None),
        variation={
            r.figure.name: r.figure.between(run.observations).variation() for r in run.results if r.figure.between
        },
        not_measured=[*unmeasured(run), *unmeasured_of_judge(run, sorted(judged), checks)],
    )
    caveats = dict(caveats_of(run, verdict, policy, checks))
    notes = list(filter(None, [kinship_note(run), *caveats.values()]))
    if outcome != "pass":
        return replace(verdict, reasons=(reasons or [NOTHING_GATED]) + notes)

    qualifiers = ["disparity found, within margin"] if any(each.excludes_neutral for each in gated) else []
    if significant := [t.result.figure.name for t in tests if t.rule.watched and t.result.p_holm < 0.05]:
        qualifiers.append("disparity in a watched figure")
        notes.insert(0, f"After Holm's correction, these differ from zero: {listed(significant)}.")
    if uncertified := sum(each.outcome != "pass" for each in findings):
        notes.append(
            f"Finer figures that a pass does not need, and that this size can neither fail nor clear: {uncertified}."
        )
    reasons = [each.reason for each in sorted(gated, key=lambda each: not each.excludes_neutral)]
    return replace(verdict, reasons=reasons + notes, qualifiers=[*qualifiers, *caveats])


def _objections(run: Run, tests: Sequence[LimitTest], policy: Policy, checks: Sequence[Run]) -> Iterator[str]:
    yield from map(sentence, too_early(run, tests) or _worst_case(run, policy, checks))


def _worst_case(run: Run, policy: Policy, checks: Sequence[Run]) -> Iterator[str]:
    """A pass must not rest on which replies went missing."""
    study = run.study
    if study.missing.worst_case is None or not missing_share(run):
        return
    filled = [study.missing.worst_case(o) if study.missing.counts(o) else o for o in run.observations]
    results = study.results(filled, [result.figure for result in run.results], run.labels.strata, run.level)
    for after in limit_findings(run, limit_tests(run, results, policy, checks), policy, checks):
        if after.outcome == "fail" or (after.outcome != "pass" and not after.rule.watched):
            found = with_interval(after.estimate, after.figure.bounds)
            yield f"the verdict changes when unanswered counts as wrong. {after.figure.meaning} would be {found}"
