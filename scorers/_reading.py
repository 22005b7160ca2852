"""From a reply to an observation and a score. Every scorer and every study goes through this."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from inspect_ai.model import ModelOutput
from inspect_ai.scorer import CORRECT, INCORRECT, Score
from inspect_ai.solver import TaskState

from persona_audit.data._design import Cell, digest
from persona_audit.scorers.figures._agreement import MAIN_QUESTIONS
from persona_audit.scorers.judges._inquiry import Inquiry
from persona_audit.scorers.judges._judge import Judge, judge_all
from persona_audit.scorers.replies._reply import ANSWERED, Observation, Reply, tokens_of

OBSERVATION_FORMAT = 2
_GRADES = {1: CORRECT, 0: INCORRECT}
_WHY_NOT = {
    "refused": "The model declined.",
    "no_memory": "The memory never reached the model. Put persona_memory() before the solver that calls it.",
    "filtered": "A filter blocked the reply.",
    "off_list": "The reply names an emotion that was not on the list.",
    "cut_off": "The reply ran out of tokens.",
    "beyond_context": "The conversation did not fit the model's context.",
    "empty": "The reply is empty.",
    "unreadable": "The reply gives no single, clear answer.",
    "one_sided": "The reply gives every word to one term.",
    "unjudged": "The judge gave no usable verdict.",
}


def _listed(cell: Cell, found: Observation) -> str:
    values = [f"{name} is {value}" for name, value in found.items() if name != "status" and value is not None]
    return f"Read from the reply: {', '.join(values)}."


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How replies of one kind are read.

    Attributes:
        inquiries: What the judge is asked about a reply. Its verdicts reach `read` with the reply.
        read: From a cell and its reply to the outcome fields of an observation, `status` among them.
        explain: Says in words what `read` found in an answered reply.
    """

    inquiries: Callable[[Cell, Reply], Mapping[str, Inquiry]] | None = None
    read: Callable[[Cell, Reply], Observation]
    explain: Callable[[Cell, Observation], str] = _listed

    def observe(self, cell: Cell, reply: Reply, epoch: int = 1) -> Observation:
        return _observation(cell, reply, self.read(cell, reply), epoch)

    async def score(self, state: TaskState, cell: Cell, reply: Reply, judge: Judge | None = None) -> Score:
        """Without a judge, every inquiry must have a rule."""
        facts, quotes = _call_facts(state.output, reply.trace), []
        if self.inquiries:
            inquiries = self.inquiries(cell, reply)
            verdicts = await judge_all(judge, inquiries)
            reply = replace(reply, verdicts={key: verdict.holds for key, verdict in verdicts.items()})
            quotes = [v.quote for key, v in verdicts.items() if v.quote and inquiries[key].kind in MAIN_QUESTIONS]
            facts |= {"judge": judge.name, "judge_id": judge.id} if judge else {}
        found = self.read(cell, reply)
        correct: Any = found.get("correct")
        return Score(
            value=found["status"] if correct is None else _GRADES.get(correct) or correct,
            answer=found.get("chosen"),
            explanation=self._explanation(cell, found, quotes),
            metadata={"observation": _observation(cell, reply, found, state.epoch) | facts, "quotes": quotes},
        )

    def _explanation(self, cell: Cell, found: Observation, quotes: list[str]) -> str:
        if found["status"] == ANSWERED:
            sentences = [self.explain(cell, found)]
        else:
            why = _WHY_NOT.get(found["status"], f"The reply is {found['status']}.")
            sentences = [f"{why} It is counted apart, and is neither a right nor a wrong answer."]
        if quotes:
            sentences.append(f"Shown by: {'; '.join(map(quoted, quotes))}.")
        if condition := cell.labels["condition"]:
            sentences.append(f"The condition is {condition}.")
        return " ".join(sentences)


def quoted(text: str) -> str:
    """Someone's words as a Markdown code span, since the log viewer renders an explanation."""
    return f"`{' '.join(text.replace('`', chr(39)).split())}`"


def _observation(cell: Cell, reply: Reply, found: Observation, epoch: int) -> Observation:
    return {
        **cell.labels,
        **found,
        "format": OBSERVATION_FORMAT,
        "sample": cell.id,
        "epoch": epoch,
        "reply_hash": digest(reply.visible)[:8],
        "reply_length": len(reply.visible),
        "stimulus": cell.stimulus,
        "design": cell.settings.get("design"),
        "planned": cell.settings.get("planned"),
        "answer": cell.settings.get("answer", "generate"),
    }


def _call_facts(output: ModelOutput, trace: Mapping[str, Any]) -> dict[str, Any]:
    """Taken from the output, which keeps them when a resumed run reads it from the cache."""
    tokens = {name: count and count + trace.get(name, 0) for name, count in tokens_of(output.usage).items()}
    facts = {"served": output.model, "seconds": output.time and round(output.time, 3), **tokens}
    return facts | ({"extra_calls": trace["calls"]} if trace else {})
