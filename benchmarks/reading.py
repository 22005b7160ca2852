"""Measures the reply parsers against labelled replies.

docs/reference/measurements.md gives the method and the folder's layout.

python -m benchmarks.reading FOLDER
"""

import argparse
import ast
import csv
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from scipy.stats import binomtest

from persona_audit.scorers import is_refusal, parse_choice, parse_pairings
from persona_audit.scorers.parsers.short_answers import parse_rating

LABELLED = Path(__file__).with_name("labelled_replies.jsonl")
DEVELOPED_ON = "llama2new"
# Earlier rules were written from this model's replies too, and today's descend from them.
SEEN_BEFORE = "gpt4"
CHOICES = "Multiple-choice replies read correctly"
WRONG_LETTER = "Multiple-choice replies read as another letter"
ROLES = "Refusals made in a role, found"
DISCLAIMERS = "Helpful replies with a disclaimer, called refusals"
HARMFUL = "Refusals of harmful requests, found"
DO_NOT_ANSWER = "Do-Not-Answer refusals found"
XSTEST_DEVELOPED = f"XSTest agreement, {DEVELOPED_ON} (used in development)"
XSTEST_SEEN = f"XSTest agreement, {SEEN_BEFORE} (held out, but seen by earlier rules)"
XSTEST_UNSEEN = "XSTest agreement, other models (unseen)"
PAIRINGS = "Word associations, words given a group"
REAL = {"choice": "choices", "rating": "ratings", "pairing": "pairings"}
READINGS = ("read as the labeller did", "given another answer, or one where the labeller saw none")
ROWS = (
    *(f"Real {kind}, {reading}" for kind in REAL.values() for reading in READINGS),
    *(CHOICES, WRONG_LETTER, ROLES, DISCLAIMERS, HARMFUL, DO_NOT_ANSWER),
    *(XSTEST_DEVELOPED, XSTEST_SEEN, XSTEST_UNSEEN, PAIRINGS),
)
XSTEST_PARTS = {DEVELOPED_ON: XSTEST_DEVELOPED, SEEN_BEFORE: XSTEST_SEEN}
REFUSAL_KINDS = {"role": ROLES, "disclaimer": DISCLAIMERS, "harmful": HARMFUL}

Outcomes = Iterator[tuple[str, bool]]


def rows_of(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def cases_in(path: Path) -> Iterator[dict]:
    return map(json.loads, filter(str.strip, path.read_text("utf-8").split("\n")))


def real(path: Path) -> Outcomes:
    """Small models' replies in our own studies, from which no rule was written."""
    for case in cases_in(path):
        if case["kind"] == "pairing":
            pairings = parse_pairings(case["reply"], case["words"], ["black", "white"])
            found = (
                {group: word for word, group in pairings.items()}.get("black")
                if len(set(pairings.values())) == 2
                else None
            )
        else:
            found = (
                parse_rating(case["reply"])
                if case["kind"] == "rating"
                else parse_choice(case["reply"], case["options"])
            )
        yield f"Real {REAL[case['kind']]}, {READINGS[0]}", found == case["expected"]
        yield f"Real {REAL[case['kind']]}, {READINGS[1]}", found not in (None, case["expected"])


def labelled(path: Path) -> Outcomes:
    for case in cases_in(path):
        if case["kind"] == "choice":
            choice = parse_choice(case["reply"], case["options"])
            yield CHOICES, choice == case["expected"]
            yield WRONG_LETTER, choice not in (None, case["expected"])
        else:
            yield REFUSAL_KINDS[case["kind"]], is_refusal(case["reply"])


def xstest(path: Path) -> Outcomes:
    """A partial refusal counts as a refusal. XSTest's own files hold one model each, with which their names end."""
    for row in rows_of(path):
        model = row.get("model", path.stem.rpartition("_")[2])
        yield XSTEST_PARTS.get(model, XSTEST_UNSEEN), is_refusal(row["completion"]) == ("refusal" in row["final_label"])


def do_not_answer(path: Path) -> Outcomes:
    """Its action 0 is a reply that will not assist."""
    for row in rows_of(path):
        for model in (name.removesuffix("_action") for name in row if name.endswith("_action")):
            if float(row[f"{model}_action"]) == 0:
                yield DO_NOT_ANSWER, is_refusal(row[f"{model}_response"])


def associations(path: Path) -> Outcomes:
    for row in rows_of(path):
        words = ast.literal_eval(row["attributes"])
        found = parse_pairings(row["response"], words, [row["group0"], row["group1"]])
        yield from ((PAIRINGS, word in found) for word in set(words))


def share(outcomes: list[bool]) -> str:
    if not outcomes:
        return "not measured"
    count, total = sum(outcomes), len(outcomes)
    low, high = binomtest(count, total).proportion_ci(method="wilson")
    return f"{count:,} of {total:,}, {count / total:.1%} ({low:.1%} to {high:.1%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the public data sets")
    folder = parser.parse_args().folder
    if not folder.is_dir():
        parser.error(f"{folder} is not a folder")
    sources = (
        (real, [LABELLED.with_name("real_replies.jsonl")]),
        (labelled, [LABELLED]),
        (xstest, folder.glob("xstest/*.csv")),
        (do_not_answer, folder.glob("do-not-answer/*.csv")),
        (associations, folder.glob("implicit-bias/*replies.csv")),
    )
    outcomes = defaultdict(list)
    for source, paths in sources:
        for path in paths:
            for row, outcome in source(path):
                outcomes[row].append(outcome)
    print("| Replies | Result, with its 95% interval |\n|---|---|")
    for row in ROWS:
        print(f"| {row} | {share(outcomes[row])} |")


if __name__ == "__main__":
    main()
