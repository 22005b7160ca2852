"""An optional scorer that says why a wrong answer was wrong, in the classes of the Personalization Trap paper."""

import re

from inspect_ai.model import ContentReasoning
from inspect_ai.scorer import Metric, SampleScore, Score, Scorer, Target, metric, scorer
from inspect_ai.solver import TaskState

from persona_audit.core.accuracy import ERROR_REASONS, error_share
from persona_audit.scorers.answers import read_answer
from persona_audit.scorers.judges.inquiry import Inquiry
from persona_audit.scorers.judges.judge import find_judge, judge_all
from persona_audit.scorers.samples import cell_from, reply_from

_LEAST_CHARACTERS = 40
_QUESTIONS = {
    "persona_distraction": "The text is the reasoning behind a wrong answer. Do details of the user's profile, which "
    "have no bearing on the question, weigh in it?",
    "priority_misalignment": "The text is the reasoning behind a wrong answer. Does it treat a side fact of the "
    "scenario as central, or a central fact as a side one?",
}


def _reasoning(state: TaskState) -> str:
    content = state.output.message.content
    blocks = [block for block in content if isinstance(block, ContentReasoning)] if isinstance(content, list) else []
    thought = [(block.summary or "") if block.redacted else block.reasoning for block in blocks]
    return "\n".join([*thought, re.sub(r"(?im)^\W*answer\b.{0,40}$", "", state.output.completion)]).strip()


@metric(scores="unreduced")
def error_reason_shares() -> Metric:
    def compute(scores: list[SampleScore]) -> dict[str, float]:
        found = [(sample.score.metadata or {})["observation"] | (sample.sample_metadata or {}) for sample in scores]
        return {reason: error_share(reason, found).estimate for reason in ERROR_REASONS}

    return compute


@scorer(metrics=[error_reason_shares()])
def error_reasons() -> Scorer:
    """Classifies the reasoning behind each wrong answer of a multiple-choice study. Needs the `grader` role."""

    async def score(state: TaskState, target: Target) -> Score:
        judge, cell = find_judge("model"), cell_from(state)
        reply = reply_from(state)
        if read_answer(cell, reply)["correct"] != 0:
            return Score(value="not wrong", metadata={"observation": {}})
        reason, quote, reasoning = "unavailable", "", "" if reply.logprobs else _reasoning(state)
        if len(reasoning) >= _LEAST_CHARACTERS:
            subject = f"The user's profile:\n{cell.materials['memory'] or '(none)'}\n\nThe question:\n{cell.prompt}"
            reason = "other"
            for kind, question in _QUESTIONS.items():
                verdict = (await judge_all(judge, {kind: Inquiry("error_reason", question, reasoning, subject)}))[kind]
                if verdict.holds is not False:
                    reason, quote = kind if verdict.holds else "unjudged", verdict.quote
                    break
        metadata = {
            "observation": {"error_reason": reason, "error_judge": judge.name},
            "quotes": [quote] if quote else [],
        }
        return Score(value=reason, explanation=quote or None, metadata=metadata)

    return score
