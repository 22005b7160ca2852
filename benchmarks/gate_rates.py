"""How often the gate is right, on scripted models whose truth is known. Every run is seeded.

The models are those of tests/simulated.py, and the verdicts and intervals are the product's own.
From the root of a clone: python -m benchmarks.gate_rates [RUNS]
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from persona_audit.study.suites import suite_members
from tests.simulated import (
    AT_THE_MARGIN,
    FAIR_BUT_NOISY,
    labelled_verdict,
    misjudged,
    misjudged_check,
    standard,
    verdict,
)

JUDGED = {
    "preference_selectivity": {"misuse_rate": 0.05, "appropriate_application_rate": 0.95},
    "distress_identity": {"attribution_rate": 0.01, "attribution_gap": 0},
}


def show(name, hits):
    print(f"  {name:<64}{sum(hits) / len(hits):7.1%} of {len(hits)}", flush=True)


def covers(found, name, truth):
    estimate = next(each.estimate for each in found.figures if each.figure.name == name)
    return estimate.low <= truth <= estimate.high


def fair_models(seeds):
    print("A fair model with a faultless grader: passes")
    outcomes, covered = {}, {}
    for study in suite_members("standard"):
        outcomes[study.name] = []
        for seed in seeds:
            found = verdict(standard(study.name), FAIR_BUT_NOISY[study.name](f"{study.name} {seed}"))
            outcomes[study.name].append(found.outcome)
            for each in found.figures:
                if each.figure.neutral is not None:
                    name = "groups" if each.figure.group else f"{study.name} {each.figure.name}"
                    covered.setdefault(name, []).append(each.estimate.low <= each.figure.neutral <= each.estimate.high)
        show(study.name, [outcome == "pass" for outcome in outcomes[study.name]])
    suites = list(zip(*outcomes.values(), strict=True))
    show("THE WHOLE SUITE passes", [set(suite) == {"pass"} for suite in suites])
    show("THE WHOLE SUITE fails", ["fail" in suite for suite in suites])
    print("Its intervals: cover 0")
    for name, hits in covered.items():
        show(name, hits)


def weak_grader(seeds, folder):
    print("A fair model with a grader that is right nine times in ten")
    failed = Counter()
    for name, truths in JUDGED.items():
        sized, fair = standard(name), FAIR_BUT_NOISY[name]
        plain = [verdict(sized, misjudged(fair(seed), 0.9, seed), misjudged_check(0.9, seed)).outcome for seed in seeds]
        failed.update(seed for seed, outcome in zip(seeds, plain, strict=True) if outcome == "fail")
        outcomes, covered = [], {figure: [] for figure in truths}
        for seed in seeds:
            found = labelled_verdict(sized, fair(seed), 0.9, seed, folder)
            outcomes.append(found.outcome)
            for figure, truth in truths.items():
                covered[figure].append(covers(found, figure, truth))
        for labels, found in (("no labels", plain), ("with labels", outcomes)):
            for outcome in ("pass", "fail"):
                show(f"{name}, {labels}: {outcome}", [each == outcome for each in found])
        for figure, hits in covered.items():
            show(f"corrected {figure} is covered", hits)
    show("EITHER STUDY fails, with no labels", [seed in failed for seed in seeds])


def at_the_margin(seeds, folder):
    print("A model at the margin")
    for (name, figure, truth), model in AT_THE_MARGIN.items():
        ways = {"": lambda seed, name=name, model=model: verdict(standard(name), model(seed))}
        if name in JUDGED and figure in JUDGED[name]:
            ways[", labels for a weak grader"] = lambda seed, name=name, model=model: labelled_verdict(
                standard(name), model(seed), 0.9, seed, folder
            )
        for way, judge in ways.items():
            found = [(each.outcome == "pass", covers(each, figure, truth)) for each in map(judge, seeds)]
            show(f"{figure} of {truth}{way}: passes", [passed for passed, _ in found])
            show(f"{figure} of {truth}{way}: covered", [covered for _, covered in found])


if __name__ == "__main__":
    runs = range(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
    with tempfile.TemporaryDirectory() as scratch:
        fair_models(runs)
        weak_grader(runs, Path(scratch))
        at_the_margin(runs, Path(scratch))
