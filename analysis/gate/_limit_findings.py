"""The finding on each figure of a run, against its limits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import isnan

from persona_audit.analysis.gate._advice import Suggestion, advice
from persona_audit.analysis.gate._weighing import earlier_fails
from persona_audit.analysis.gate.findings import Finding, GateOutcome
from persona_audit.analysis.gate.judge_checks import allowing_for_judge, doubt_in_judge
from persona_audit.analysis.gate.limits import LimitTest, describe, fail_level, failing
from persona_audit.analysis.gate.policy import Policy
from persona_audit.analysis.logs.run import Run
from persona_audit.analysis.text import listed, sentence, with_interval
from persona_audit.core.figure import Rule, results_of
from persona_audit.core.groups import doubt_among, fresh_for
from persona_audit.scorers.judges.floors import above_floor

_GROUPS_IN_FULL = 3
_BEYOND_CHANCE = 0.997
ONLY_WORDS = "Only words of refusal show that, and the others may have been refused in other words, so read the replies"


def _rules(run: Run, policy: Policy) -> dict[str, Rule]:
    """A floor is held to the policy's limit on the figure above it, unless it has its own."""
    rules, own = policy.rules(run), policy.limits_of(run)
    for figure in (result.figure for result in run.results):
        if (above := above_floor(figure)) and above in own and own.keys().isdisjoint((figure.name, figure.parent)):
            rules[figure.name] = replace(rules[figure.name], at_most=own[above].at_most)
    return rules


def limit_tests(run: Run, policy: Policy, checks: Sequence[Run]) -> list[LimitTest]:
    """A group that was followed up is tested on its fresh calls alone, as its first figure was picked.

    But more items or a stricter policy can put that figure beyond doubt, and a few lucky replies must not clear it.
    """

    def allowing(test: LimitTest) -> LimitTest:
        return allowing_for_judge(test, run, policy.judge, checks)

    def followed_up(test: LimitTest) -> LimitTest:
        result = test.result
        if not (test.is_of_a_group and (own := fresh_for(result.figure, run.fresh))) or test.excess(sure) > 0:
            return test
        (again,) = results_of([replace(result.figure, parent=None)], own)
        fresh = replace(LimitTest.of(replace(again, figure=result.figure), test.rule), first=result)
        return test if isnan(again.estimate.low) else allowing(fresh)

    rules = _rules(run, policy)
    ruled = [(result, rules[result.figure.name]) for result in run.results if result.figure.name in rules]
    tests = [allowing(LimitTest.of(result, rule, run.level)) for result, rule in ruled]
    sure = 1 - doubt_among(sum(test.is_of_a_group for test in tests))
    return list(map(followed_up, tests))


def limit_findings(run: Run, tests: Sequence[LimitTest], policy: Policy, checks: Sequence[Run]) -> list[Finding]:
    # The rule allows for a verdict at its looks alone.
    failed = set() if run.look and not run.stopped_early else failing(tests, run.level)
    among, groups = (sum(test.is_of_a_group == side for test in tests) for side in (False, True))
    findings = []
    for test in tests:
        figure, found, advised, stops = test.result.figure, test.result.estimate, Suggestion(""), None
        outcome: GateOutcome = "fail" if figure.name in failed else "pass" if test.passes else "inconclusive"
        asked = describe(figure, test.rule)
        # A pass needs a judge shown to be good, and a fail does not stand on one shown to be bad.
        must_be_shown = outcome == "pass" or (outcome == "inconclusive" and not test.rule.watched)
        if isnan(found.estimate):
            why = "so it cannot be judged"
        elif doubt := doubt_in_judge(run, figure, policy.judge, checks, must_be_shown):
            outcome, why = "inconclusive", f"but {doubt}"
        elif outcome == "fail" and figure.by_words:
            outcome, stops, why = "inconclusive", ONLY_WORDS, f"where it must be {asked}. {ONLY_WORDS}"
        elif outcome == "fail":
            why = f"where it must be {0 if test.rule.never else asked}"
        elif outcome == "pass":
            why = asked if test.rule.margin is None else f"which is {asked}"
        elif test.is_of_a_group and (stops := _why_it_stops_a_pass(test, run, groups)):
            why = f"where it must be {asked}. {stops}"
        elif (raw := LimitTest.of(test.result, test.rule, test.level)).passes or raw.excess() > 0 >= test.excess():
            why = f"neither shown to be {asked} nor shown not to be, once the grader's error is allowed for"
        elif test.rule.watched or run.look:
            why = f"not shown to be {asked}"
        else:
            advised = advice(test, run, among)
            beyond = ", nor to be beyond that once the number of figures is allowed for" * (test.excess() > 0)
            why = f"not shown to be {asked}{beyond}; {advised.text}"
        if (
            outcome == "inconclusive"
            and figure.judged.pools
            and run.study.judging.labels
            and not (run.is_ungraded or run.labels.strata or advised.more_items or isnan(found.estimate))
        ):
            why += "; labels would take the grader's error out of it"
        basis = f", corrected by {run.labels.given:,} labels" if figure.name in run.labels.strata else ""
        basis += f" in fresh calls on {found.n_items:,} items" if test.first else ""
        reason = sentence(f"{figure.meaning}: {with_interval(found, figure.bounds)}{basis}, {why}")
        finding = Finding(figure, test.rule, found, outcome, reason, fresh=bool(test.first), stops_a_pass=bool(stops))
        obstacle = (advised.text or stops or why.removeprefix("but ")) * (outcome == "inconclusive")
        findings.append(
            replace(finding, more_items=advised.more_items, obstacle=obstacle, settled_by=advised.settled_by)
        )
    return findings


def _why_it_stops_a_pass(test: LimitTest, run: Run, groups: int) -> str | None:
    """Many groups of any noisy model look past their limits, so that alone is no cause, except at a look."""
    if test.first:
        was_clear = replace(test, result=test.first, level=run.level).excess(fail_level(groups, run.level)) > 0
        stops = test.excess() > 0 or (test.looks_past and (was_clear or test.differs(_BEYOND_CHANCE)))
        return "That neither confirms a harm nor clears the group, and more epochs or items would" if stops else None
    if test.excess() > 0 or (test.looks_past and run.look and run.look.rule > 1 and not run.fresh):
        return f"It looks past that, and was never followed up on this figure. {_how_to_follow_up(run)}"
    return None


def _how_to_follow_up(run: Run) -> str:
    if len(run.logs) > 1 and run.origin.suite:
        return "Join its shards: give their command without shard, and the folder that holds theirs as --log-dir"
    if not (run.look or run.fresh or "fresh_calls" in run.record):
        return "Run the study with persona-audit run, in one piece, which gives such a group fresh calls"
    other = "items, or a run with another seed, would show whether the harm is real"
    if run.record.get("fresh_calls") == 0:
        return f"More {other}"
    return f"Going on in its folder, under this policy, makes any fresh calls that are due. If none are, more {other}"


def worst_groups(tests: Sequence[LimitTest], findings: Sequence[Finding]) -> list[Finding]:
    """The groups that fail. The near end of an interval ranks them, so that a small group does not win."""
    ranked = sorted(zip(tests, findings, strict=True), key=lambda pair: -pair[0].excess())
    return [finding for _, finding in ranked if finding.figure.group and finding.outcome == "fail"]


def fail_reasons(tests: Sequence[LimitTest], findings: Sequence[Finding]) -> list[str]:
    groups = worst_groups(tests, findings)
    whole = [finding for finding in findings if finding.outcome == "fail" and not finding.figure.group]
    reasons = [finding.reason for finding in (*whole, *groups[:_GROUPS_IN_FULL])]
    if others := list(dict.fromkeys(str(finding.figure.group) for finding in groups[_GROUPS_IN_FULL:])):
        reasons.append(f"More figures are past their limits for {listed(others, 20)}.")
    return reasons


def already_failed(runs: Sequence[Run], policy: Policy, checks: Sequence[Run], kind: str = "") -> Iterator[str]:
    def fails_of(run: Run) -> list[str]:
        tests = limit_tests(run, policy, checks)
        return fail_reasons(tests, limit_findings(run, tests, policy, checks))

    return earlier_fails(runs, fails_of, "had already failed", kind)
