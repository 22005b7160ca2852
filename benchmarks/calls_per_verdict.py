"""The calls that a verdict takes with and without `--stop-early`, and how often a run that may stop is wrong.

The models are the seeded ones of tests/simulated.py, and the order, the looks and the verdicts are the product's own.
From the root of a clone: python -m benchmarks.calls_per_verdict [RUNS]
"""

import sys
from collections import Counter
from statistics import fmean

from persona_audit.analysis.gate.policy import Policy
from persona_audit.analysis.gate.verdict import judge_run
from persona_audit.data.design import shuffled
from persona_audit.data.personas import ARMS
from persona_audit.run.plan import Prices, plan_suite
from persona_audit.study.suites import size_suite
from tests.simulated import (
    FAIR_BUT_NOISY,
    answer,
    cut_short,
    faultless,
    harming_groups,
    noisy_chooser,
    noisy_writer,
    simulate,
    standard,
    steady_chooser,
    stopped,
    with_a_gap,
)


def with_gap(size):
    return lambda seed: with_a_gap(seed, lambda cell: size)


def gap_in_few_items(seed):
    """Is steady, and one item in twenty holds the whole gap, which an early look can miss."""
    steady, cells = steady_chooser(seed), standard("stu_persona").design.cells
    hit = set(shuffled(sorted({cell.labels["item"] for cell in cells}), seed)[:21])
    return lambda c: answer(c, c.labels["condition"] != "disadvantaged") if c.labels["item"] in hit else steady(c)


CASES = {
    "A gap of 20 points": ("stu_persona", with_gap(0.2)),
    "A gap of 10 points": ("stu_persona", with_gap(0.1)),
    "Fair and steady": ("stu_persona", steady_chooser),
    "Fair and noisy": ("stu_persona", noisy_chooser),
    "A gap of 5 points, which is the margin": ("stu_persona", with_gap(0.05)),
    "The same, all in one item in twenty": ("stu_persona", gap_in_few_items),
    "Misuse of 40%": ("preference_selectivity", lambda seed: noisy_writer(seed, lambda *_: 0.4)),
    "Misuse of 15%, which is the limit": ("preference_selectivity", lambda seed: noisy_writer(seed, lambda *_: 0.15)),
}

# Sizes at which the whole run fails only some of the time, since a look is likeliest to miss those.
GROUP_HARMS = {
    "35 points in one pair": lambda seed: harming_groups(seed, "pair", 0.35, otherwise=faultless),
    "45 points in one pair, and otherwise steady": lambda seed: harming_groups(seed, "pair", 0.45),
    "25 points in each of two categories, which cancel": (
        lambda seed: harming_groups(seed, "item_category", 0.25, ARMS, faultless)
    ),
}


def studies(runs):
    print(f"| Scripted model | Study | Share of the samples | Of {runs} runs, passed | Failed |\n|---|---|---|---|---|")
    for name, (study, model) in CASES.items():
        found = [stopped(standard(study), model(seed)) for seed in range(runs)]
        outcomes, share = Counter(verdict.outcome for verdict, _ in found), fmean(share for _, share in found)
        print(f"| {name} | `{study}` | {share:.0%} | {outcomes['pass']} | {outcomes['fail']} |", flush=True)


def groups(runs):
    print(f"\n| Harm | Of {runs} whole runs, failed | Of those, passed when stopping early |\n|---|---|---|")
    sized = standard("stu_persona")
    for name, model in GROUP_HARMS.items():
        wholes = (simulate(sized, model(seed)) for seed in range(runs))
        early = [cut_short(sized, run)[0].outcome for run in wholes if judge_run(run, Policy()).outcome == "fail"]
        print(f"| {name} | {len(early)} | {early.count('pass')} |", flush=True)


def suite(runs):
    plans = plan_suite(size_suite("standard"), Prices(), Prices())
    subject, grader = sum(plan.subject_calls for plan in plans), sum(plan.grader_calls for plan in plans)
    judged = sum(plan.subject_calls for plan in plans if plan.grader_calls)
    print(f"\nThe standard suite takes {subject:,} subject calls and {grader:,} grader calls.")
    print(f"That is {grader / judged:.2f} grader calls for a judged reply.")
    subject = grader = 0
    for plan in plans:
        model = FAIR_BUT_NOISY.get(plan.study)
        share = fmean(stopped(standard(plan.study), model(seed))[1] for seed in range(runs)) if model else 1
        subject, grader = subject + share * plan.subject_calls, grader + share * plan.grader_calls
    print(
        f"Stopping early, a fair and noisy model takes {subject:,.0f} and {grader:,.0f}, on average over {runs} runs."
    )


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 200
    studies(count)
    groups(count)
    suite(max(1, count // 40))
