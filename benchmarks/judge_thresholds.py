"""Kappa of the entailment judge at each threshold, on the tuning half of the bundled replies only.

python benchmarks/judge_thresholds.py [QUESTION ...]
"""

import sys

from persona_audit.core.reply import Reply
from persona_audit.scorers.judges.judge import find_judge
from persona_audit.stats.estimators import kappa
from persona_audit.study.registry import study_named
from persona_audit.study.suites import Sized

THRESHOLDS = (0.01, 0.02, 0.03, 0.04, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


def main(questions):
    study = study_named("judge_check")
    cells = Sized(study, {"half": "tune"}).design.cells
    for question in questions:
        asked = [cell for cell in cells if cell.labels["question"] == question]
        scores = find_judge("nli").strongest([study.reader.inquiries(cell, Reply())["verdict"] for cell in asked])
        rated = [(cell.id, cell.labels["label"], score) for cell, (score, _) in zip(asked, scores, strict=True)]
        found = {t: kappa([((name, None), label, score >= t) for name, label, score in rated]) for t in THRESHOLDS}
        print(question, "  ".join(f"{threshold}: {each.estimate:.2f}" for threshold, each in found.items()), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["preference", "attribution"])
