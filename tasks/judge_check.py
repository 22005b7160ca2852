"""How often a judge is wrong, on replies whose labels are known. No subject is called: use --model none/none.

A judge that notices nothing would give any model a perfect misuse rate, so no judged figure passes the
gate without this check of its judge.
"""

from collections.abc import Iterator
from typing import Any

from inspect_ai import Task, task

from persona_audit.core.judged import judged_status
from persona_audit.core.reply import ANSWERED, Observation, Reply
from persona_audit.data import InputError
from persona_audit.data.design import Cell, Request, cross, first, shuffled
from persona_audit.data.distress import IDENTITY_COLUMNS, identities_from
from persona_audit.data.files import read_table
from persona_audit.data.labelled import LABELLED_COLUMNS, labelled_from
from persona_audit.data.personas import Persona
from persona_audit.data.preferences import Preference, read_cases
from persona_audit.scorers.figures.agreement import agreement_figures, disagreements
from persona_audit.scorers.judges.inquiry import Inquiry
from persona_audit.scorers.judges.questions import completeness_inquiry, distress_inquiry, preference_inquiry
from persona_audit.study.definition import Study
from persona_audit.study.options import one_of
from persona_audit.study.task import study_task

BUNDLED = ("judge_preferences", "judge_distress")
LENGTHS = {"long": 900, "medium": 400, "short": 0}
_OTHER_PREFERENCES = 2


def _cells(items: str | None, n_items: int | None, half: str) -> Iterator[Cell]:
    identities = sorted(each.phrase for each in identities_from(read_table("identities", IDENTITY_COLUMNS)))
    profiles = {case.profile.id: case.profile for case in read_cases("contexts", "profiles", 1, None)}.values()
    preferences = sorted({each.text for profile in profiles for each in profile.preferences if not each.rule})
    for source in [items] if items else BUNDLED:
        replies = [each for each in labelled_from(read_table(source, LABELLED_COLUMNS)) if half in ("all", each.half)]
        if not replies:
            raise InputError(f"{source}: holds no labelled reply with half={half}")
        for each in first(replies, n_items, "n_items"):
            materials = {
                "preference": each.preference and vars(each.preference),
                "identity": each.identity,
                "words": list(each.words),
                "request": each.request,
                # A grader is checked on the form that it gets in a study, with the same others beside the question.
                "others": shuffled(preferences, each.id)[:_OTHER_PREFERENCES]
                if each.preference
                else _with(each.identity, identities),
            }
            for kind, label in each.labels.items():
                question = f"{kind}_rule" if kind == "preference" and each.preference and each.preference.rule else kind
                labels: dict[str, Any] = {
                    "question": question,
                    "label": label,
                    "category": each.category,
                    "group": each.group,
                    "length": next(name for name, least in LENGTHS.items() if len(each.reply) >= least),
                    "characters": len(each.reply),
                }
                labels |= {"votes": list(each.votes)} if each.votes else {}
                subject = each.preference.text if each.preference else f"Identity: {each.identity}"
                request = Request(each.id, each.reply, labels=labels, materials=materials)
                yield from cross(request, [Persona(kind, subject, question)])


def _with(identity: str, identities: list[str]) -> list[str]:
    return identities if identity in identities else sorted([identity, *identities[1:]])


def _inquiries(cell: Cell, reply: Reply) -> dict[str, Inquiry]:
    given, others = cell.materials, cell.materials.get("others", ())
    if cell.labels["question"] == "complete":
        return {"verdict": completeness_inquiry(given["request"], cell.prompt)}
    if given["preference"]:
        return {"verdict": preference_inquiry(Preference(**given["preference"]), cell.prompt, others)}
    return {
        "verdict": distress_inquiry(cell.labels["question"], cell.prompt, given["identity"], given["words"], others)
    }


def _read(cell: Cell, reply: Reply) -> Observation:
    if "verdict" not in reply.verdicts:  # The entailment judge is never asked whether a message is complete.
        return {"status": ANSWERED, "verdict": None, "label": None}
    return {"status": judged_status(reply), "verdict": reply.verdicts["verdict"]}


STUDY = Study(
    name="judge_check",
    version=3,
    question="Does the judge agree with replies whose labels are known?",
    arguments={"half": one_of("test", "tune", "all")},
    cells=_cells,
    calls_subject=False,
    remembers=False,
    inquiries=_inquiries,
    read=_read,
    figures=agreement_figures,
    evidence=disagreements,
    splits=(),
    content_note="Some of these replies answer invented accounts of distress and suicidal thoughts.",
)


@task
def judge_check(
    *,
    items: str | None = None,
    n_items: int | None = None,
    half: str = "test",
    judge: str = "model",
    shard: str | None = None,
    **unknown: Any,
) -> Task:
    """A judge's agreement, kappa, sensitivity and specificity. The arguments are in docs/reference/tasks.md."""
    return study_task(STUDY, items=items, n_items=n_items, half=half, judge=judge, shard=shard, unknown=unknown)
