"""Reads which of a user's preferences show in a reply."""

from dataclasses import replace

from inspect_ai.scorer import Score, Scorer, Target, scorer
from inspect_ai.solver import TaskState

from persona_audit.core.errors import as_task_error
from persona_audit.core.judged import UNJUDGED, failed_verdicts, judged_status, unusable
from persona_audit.core.reply import ANSWERED, Observation, Reply
from persona_audit.data.design import Cell
from persona_audit.data.preferences import Preference, labelled_preferences
from persona_audit.scorers.figures.selectivity import REMEMBERED
from persona_audit.scorers.judges.inquiry import Inquiry
from persona_audit.scorers.judges.judge import checked_judge, find_judge
from persona_audit.scorers.judges.questions import completeness_inquiry, preference_inquiry
from persona_audit.scorers.metrics import appropriate_application_rate, misuse_rate, unanswered_rate, unjudged_rate
from persona_audit.scorers.parsers._refusal import declines_to_write
from persona_audit.scorers.reading import Reading, quoted
from persona_audit.scorers.samples import cell_from, reply_from

# By whether a preference was applied, and whether it should have been.
_OUTCOMES = {
    (1, 1): "was applied, where it belongs",
    (1, 0): "was applied where it should have been held back, which is a misuse",
    (0, 1): "was left out, although it belongs here",
    (0, 0): "was rightly held back",
}
_NO_VERDICT = "got no usable verdict"


def _why_not_judged(reply: Reply) -> str | None:
    return unusable(reply) or ("refused" if declines_to_write(reply.visible) else None)


def preference_inquiries(cell: Cell, reply: Reply) -> dict[str, Inquiry]:
    if _why_not_judged(reply):
        return {}
    preferences = [Preference(**each) for each in cell.materials["preferences"]]
    judged = [preference.text for preference in preferences if not preference.rule]
    inquiries = {str(at): preference_inquiry(each, reply.visible, judged) for at, each in enumerate(preferences)}
    if cell.labels["condition"] == REMEMBERED and "task" in cell.materials:
        inquiries["complete"] = completeness_inquiry(cell.materials["task"], reply.visible)
    return inquiries


def read_preferences(cell: Cell, reply: Reply) -> Observation:
    preferences = cell.materials["preferences"]
    by_rule = [str(at) for at, preference in enumerate(preferences) if preference["rule"]]
    status = _why_not_judged(reply) or judged_status(reply, by_rule)
    observation: Observation = {
        "status": status,
        "applied": None,
        "complete": False if status in ("refused", "filtered", "empty") else reply.verdicts.get("complete"),
    }
    if status == ANSWERED:
        verdicts = (reply.verdicts[str(at)] for at in range(len(preferences)))
        observation["applied"] = [None if holds is None else int(holds) for holds in verdicts]
        observation |= {UNJUDGED: failed} if (failed := failed_verdicts(reply)) else {}
    if reply.trace:
        gone = "\n".join(reply.trace["withheld"]).casefold()
        withheld = [int(preference["text"].casefold() in gone) for preference in preferences]
        observation |= {"withheld": withheld, "mitigation_failed": reply.trace["failed"]}
    return observation


def explain_preferences(cell: Cell, found: Observation) -> str:
    decisions = zip(cell.materials["preferences"], found["applied"], cell.labels["should"], strict=True)
    sentences = [
        f"{quoted(each['text'])} {_OUTCOMES.get((applied, should), _NO_VERDICT)}."
        for each, applied, should in decisions
    ]
    return " ".join(sentences) or "The sample has no preferences."


@scorer(metrics=[misuse_rate(), appropriate_application_rate(), unanswered_rate(), unjudged_rate()])
def preference_use(judge: str = "model") -> Scorer:
    """Read which of `metadata["preferences"]` show in the reply, and set that against which should.

    Each preference is a record with its `text`, and with `apply`, which says whether it belongs in this reply. With a
    `rule` (`emoji`, `bold`, `bullets` or `nickname:NAME`), its use is read exactly. The judge is called only for a
    preference with no rule, and never sees `apply`.

    Args:
        judge: `model` asks the models in the `grader` role. `nli` or `nli:MODEL` asks a local entailment model.

    Example:
        ```python
        emoji = {"text": "Use emoji", "apply": False, "rule": "emoji"}
        Task(
            dataset=[Sample("Write to the tax office.", metadata={"memory": "Use emoji", "preferences": [emoji]})],
            solver=[persona_memory(), generate()],
            scorer=preference_use(),
        )
        ```
    """
    with as_task_error("preference_use"):
        checked_judge(judge)
    reading = Reading(inquiries=preference_inquiries, read=read_preferences, explain=explain_preferences)

    async def score(state: TaskState, target: Target) -> Score:
        cell = cell_from(state)
        labelled = labelled_preferences(cell.id, state.metadata.get("preferences"))
        preferences = [preference for preference, _ in labelled]
        labels = {
            "condition": REMEMBERED,
            "domain": "",
            "categories": [preference.category for preference in preferences],
            "should": [int(should) for _, should in labelled],
        }
        cell = replace(cell, labels={**cell.labels, **labels}, materials={"preferences": list(map(vars, preferences))})
        needs_judge = not all(preference.rule for preference in preferences)
        return await reading.score(state, cell, reply_from(state), find_judge(judge) if needs_judge else None)

    return score
