"""What is known of the error of the judge behind a figure."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from persona_audit.analysis._text import with_interval
from persona_audit.analysis.gate._policy import JudgeLimit
from persona_audit.analysis.logs._run import Run
from persona_audit.scorers.figures._figure import RATE, Figure, where
from persona_audit.stats._interval import Estimate

_MAX_UNJUDGED = 0.05
_FAMILIES = {"o": "gpt", "chatgpt": "gpt", "gemma": "gemini", "qwq": "qwen", "mixtral": "mistral"}


@dataclass(frozen=True)
class JudgeError:
    """One check of one judge on one question."""

    question: str
    sensitivity: Estimate
    specificity: Estimate
    whole: bool

    def __str__(self) -> str:
        found = (
            f"sensitivity {with_interval(self.sensitivity, RATE)}, specificity {with_interval(self.specificity, RATE)}"
        )
        return found if self.whole else f"{found}, from a check that is unfinished or partly unjudged"


def judge_errors(run: Run, question: str, checks: Sequence[Run]) -> list[JudgeError]:
    """Every check of this run's judge on this question."""
    errors = []
    for check in checks:
        asked = where(check.observations, question=question)
        if asked and check.distinct("judge") == run.distinct("judge"):
            estimates = {result.figure.name: result.estimate for result in check.results}
            whole = not check.shortfalls and sum(map(check.study.missing, asked)) <= _MAX_UNJUDGED * len(asked)
            errors.append(
                JudgeError(question, estimates[f"sensitivity_{question}"], estimates[f"specificity_{question}"], whole)
            )
    return errors


def doubt_in_judge(
    run: Run, figure: Figure, least: JudgeLimit, checks: Sequence[Run], must_be_shown: bool
) -> str | None:
    """Why the figure's judge is not shown to be good or, without `must_be_shown`, is shown to be bad."""
    for question in figure.judged:
        errors = judge_errors(run, question, checks)
        if must_be_shown and not errors:
            return f"the logs hold no judge_check of {', '.join(run.distinct('judge'))} on {question}"
        for error in errors:
            rates = ((error.sensitivity, least.sensitivity), (error.specificity, least.specificity))
            good = error.whole and all(found.low >= limit for found, limit in rates)
            if any(found.high < limit for found, limit in rates) or (must_be_shown and not good):
                needed = f"{least.sensitivity:.0%} and {least.specificity:.0%}"
                return f"its judge has {error}, and must be shown to reach {needed}"
    return None


def _family(model: str) -> str:
    words = re.findall("[a-z]+", re.sub(r"^(?:meta-|(?:[a-z]+\.)+)", "", model.lower().rsplit("/")[-1]))
    return _FAMILIES.get(words[0], words[0]) if words else model


def kinship_note(run: Run) -> str | None:
    """Models tend to favour text like their own. Families are told by name alone."""
    graders = [name for judge in run.distinct("judge") for name in judge.split(" + ")]
    if kin := [name for name in graders if _family(name) == _family(run.model)]:
        return f"The grader {kin[0]} seems to be of the subject's own family, and may favour it."
    return None
