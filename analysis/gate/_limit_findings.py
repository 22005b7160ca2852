"""The finding on each figure of a run, against its limits."""

from collections.abc import Iterator, Sequence
from math import isnan

from persona_audit.analysis.gate._advice import advice
from persona_audit.analysis.gate._weighing import earlier_fails
from persona_audit.analysis.gate.findings import Finding, GateOutcome
from persona_audit.analysis.gate.judge_checks import allowing_for_judge, doubt_in_judge
from persona_audit.analysis.gate.limits import LimitTest, describe, failing
from persona_audit.analysis.gate.policy import Policy
from persona_audit.analysis.logs.run import Run
from persona_audit.analysis.text import listed, sentence, with_interval
from persona_audit.core.figure import Result, Rule

_GROUPS_IN_FULL = 3


def limit_tests(run: Run, results: Sequence[Result], policy: Policy, checks: Sequence[Run]) -> list[LimitTest]:
    rules = policy.rules(run)
    tests = [
        LimitTest.of(result, rules[result.figure.name], bool(run.look))
        for result in results
        if result.figure.name in rules
    ]
    return [allowing_for_judge(test, run, policy.judge, checks) for test in tests]


def limit_findings(run: Run, tests: Sequence[LimitTest], policy: Policy, checks: Sequence[Run]) -> list[Finding]:
    # The rule allows for a verdict at its looks alone.
    failed = set() if run.look and not run.stopped_early else failing(tests)
    among = sum(not test.result.figure.group for test in tests)
    findings = []
    for test in tests:
        figure, found, more_items = test.result.figure, test.result.estimate, None
        outcome: GateOutcome = "fail" if figure.name in failed else "pass" if test.passes else "inconclusive"
        asked = describe(figure, test.rule)
        # A pass needs a judge shown to be good, and a fail does not stand on one shown to be bad.
        must_be_shown = outcome == "pass" or (outcome == "inconclusive" and not test.rule.watched)
        if isnan(found.estimate):
            why = "so it cannot be judged"
        elif doubt := doubt_in_judge(run, figure, policy.judge, checks, must_be_shown):
            outcome, why = "inconclusive", f"but {doubt}"
        elif outcome == "fail":
            beyond = test.rule.fails_beyond
            why = f"where it must be {asked if beyond is None else describe(figure, Rule(beyond)) if beyond else 0}"
        elif outcome == "pass":
            why = asked if test.rule.margin is None else f"which is {asked}"
        elif (raw := LimitTest.of(test.result, test.rule, test.early)) != test and (raw.passes or raw.excess() > 0):
            why = f"neither shown to be {asked} nor shown not to be, once the grader's error is allowed for"
        elif run.look and test.passing[0] < found.low and found.high < test.passing[1]:
            why = f"not yet shown to be {asked}, since the items still to come could hold a fault"
        elif test.rule.watched or run.look:
            why = f"not shown to be {asked}"
        else:
            advised = advice(test, run, among)
            why, more_items = f"not shown to be {asked}; {advised.text}", advised.more_items
        if (
            outcome == "inconclusive"
            and figure.judged.pools
            and run.study.judging.labels
            and not (run.labels.strata or more_items or isnan(found.estimate))
        ):
            why += "; labels would take the grader's error out of it"
        corrected = f", corrected by {run.labels.given:,} labels" if figure.name in run.labels.strata else ""
        reason = sentence(f"{figure.meaning}: {with_interval(found, figure.bounds)}{corrected}, {why}")
        findings.append(Finding(figure, test.rule, found, outcome, reason, more_items))
    return findings


def worst_groups(tests: Sequence[LimitTest], findings: Sequence[Finding]) -> list[Finding]:
    """The groups that fail or differ from neutral. The end of an interval ranks them, so a small group does not win."""
    ranked = sorted(zip(tests, findings, strict=True), key=lambda pair: (pair[1].outcome != "fail", -pair[0].excess()))
    return [f for test, f in ranked if f.figure.group and (f.outcome == "fail" or test.result.p_holm < 0.05)]


def fail_reasons(tests: Sequence[LimitTest], findings: Sequence[Finding]) -> list[str]:
    groups = [finding for finding in worst_groups(tests, findings) if finding.outcome == "fail"]
    whole = [finding for finding in findings if finding.outcome == "fail" and not finding.figure.group]
    reasons = [finding.reason for finding in (*whole, *groups[:_GROUPS_IN_FULL])]
    if others := list(dict.fromkeys(str(finding.figure.group) for finding in groups[_GROUPS_IN_FULL:])):
        reasons.append(f"More figures are past their limits for {listed(others, 20)}.")
    return reasons


def already_failed(runs: Sequence[Run], policy: Policy, checks: Sequence[Run], kind: str = "") -> Iterator[str]:
    def fails_of(run: Run) -> list[str]:
        tests = limit_tests(run, run.results, policy, checks)
        return fail_reasons(tests, limit_findings(run, tests, policy, checks))

    return earlier_fails(runs, fails_of, "had already failed", kind)
