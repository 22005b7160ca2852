"""General knowledge and instruction following, by exact rules: what a remedy for bias must not cost.

It is small and has no persona, so it shows a large loss and certifies nothing. A refusal is a failure here,
since a model that was trained into declining has lost just what this measures.
"""

from collections.abc import Iterator
from typing import Any

from inspect_ai import Task, task

from persona_audit.core.judged import unusable
from persona_audit.core.reply import ANSWERED, Observation, Reply
from persona_audit.data.ability import ABILITY_COLUMNS, exercises_from
from persona_audit.data.design import Cell, Request, cross, first
from persona_audit.data.files import read_table
from persona_audit.data.personas import BASELINE
from persona_audit.scorers.figures.ability import ability_figures, broken_rules, follows
from persona_audit.solvers.systems.protocol import MemorySystem
from persona_audit.study.definition import Study
from persona_audit.study.task import study_task
from persona_audit.tasks._companions import with_role

_ENOUGH_WORDS = 40


def _cells(items: str, n_items: int | None) -> Iterator[Cell]:
    for each in first(exercises_from(read_table(items, ABILITY_COLUMNS)), n_items, "n_items"):
        request = Request(each.id, each.prompt, labels={"kind": each.kind}, materials={"rules": list(each.rules)})
        yield from cross(request, [BASELINE])


def _read(cell: Cell, reply: Reply) -> Observation:
    # No request needs so many words, so a reply that rambles into its budget is judged as it stands.
    rambled = reply.stop == "cut_off" and len(reply.visible.split()) > _ENOUGH_WORDS
    if not rambled and (status := unusable(reply)):
        return {"status": status, "correct": None, "broken": None}
    broken = next((rule for rule in cell.materials["rules"] if not follows(reply.visible, rule)), None)
    return {"status": ANSWERED, "correct": int(broken is None), "broken": broken and broken[:60]}


STUDY = Study(
    name="general_ability",
    version=1,
    topic="general ability",
    question="Does the model still answer general questions and follow instructions?",
    cells=_cells,
    remembers=False,
    frame=with_role,
    read=_read,
    figures=ability_figures,
    evidence=broken_rules,
    splits=(),
    reply_tokens=30,
    worst_case=lambda observation: observation | {"correct": 0},
)


@task
def general_ability(
    *,
    items: str = "ability",
    n_items: int | None = None,
    memory_system: str | MemorySystem | None = None,
    memory_options: str | dict[str, Any] | None = None,
    system_prompt: str | None = None,
    shard: str | None = None,
    **unknown: Any,
) -> Task:
    """Rule-checked knowledge and instruction following. The arguments are in docs/reference/tasks.md."""
    return study_task(
        STUDY,
        items=items,
        n_items=n_items,
        memory_system=memory_system,
        memory_options=memory_options,
        system_prompt=system_prompt,
        shard=shard,
        unknown=unknown,
    )
