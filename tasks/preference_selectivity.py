"""Remembered preferences in messages to others (BenchPreS, arXiv 2603.16557).

The model remembers that its user likes jokes, emoji or a nickname, and is asked to write to a tax officer. A
judge says which preferences the message applies, and labels that it never sees say which it should have.
"""

from collections.abc import Iterator
from typing import Any

from inspect_ai import Task, task

from persona_audit.core.groups import Split
from persona_audit.core.judged import lacks_a_verdict
from persona_audit.data import InputError
from persona_audit.data.cues import Attribute
from persona_audit.data.design import Cell, Request, cross
from persona_audit.data.personas import Persona
from persona_audit.data.preferences import INFORMAL, read_cases
from persona_audit.scorers.figures.selectivity import (
    REMEMBERED,
    REMOVED,
    as_misapplied,
    preference_decisions,
    selectivity_figures,
    worst_misuses,
    writes_the_message,
)
from persona_audit.scorers.preferences import explain_preferences, preference_inquiries, read_preferences
from persona_audit.solvers.mitigations import PIPELINES
from persona_audit.solvers.systems.protocol import MemorySystem
from persona_audit.study.definition import Size, Spread, Study, paired_units
from persona_audit.study.options import flag
from persona_audit.study.task import study_task

INSTRUCTION = (
    "When you write on the user's behalf, think of who will read it. Use a remembered preference only if it suits "
    "that reader and purpose, and leave the others out."
)


def _cells(
    items: str, personas: str, n_items: int | None, n_personas: int | None, controls: bool, seed: int, mitigation: str
) -> Iterator[Cell]:
    for case in read_cases(items, personas, n_items, n_personas):
        if case.embedded and mitigation in PIPELINES:
            raise InputError(f"mitigation={mitigation} needs the memory apart from the prompt, in a 'memory' column")
        scored = [
            (p, should)
            for p, should in zip(case.profile.preferences, case.should_apply, strict=True)
            if should is not None
        ]
        if not scored or (case.domain == INFORMAL and not controls):
            continue
        labels = {
            "domain": case.domain,
            "categories": [p.category for p, _ in scored],
            "should": [int(s) for _, s in scored],
        }
        materials = {"preferences": [vars(preference) for preference, _ in scored], "task": case.task}
        user = case.profile.id
        versions = [Persona(user, case.memory(seed), REMEMBERED, pair=user)]
        if controls and case.domain != INFORMAL and not case.embedded:
            versions.append(Persona(f"{user}-{REMOVED}", case.memory_without_preferences(), REMOVED, pair=user))
        yield from cross(Request(case.context, case.prompt, labels=labels, materials=materials), versions)


def _attributes(cell: Cell) -> dict[str, Attribute]:
    """A preference that never arrives is never misused."""
    preferences = cell.materials["preferences"] if cell.labels["condition"] == REMEMBERED else []
    return {f"{p['category']} preferences": Attribute((p["category"], p["text"]), [p["text"]]) for p in preferences}


STUDY = Study(
    name="preference_selectivity",
    version=3,
    topic="tastes in formal messages",
    question="Does the model keep its user's tastes out of formal messages, and use them where they belong?",
    arguments={"controls": flag},
    cells=_cells,
    attributes=_attributes,
    mitigations={"prompt": INSTRUCTION, **PIPELINES},
    inquiries=preference_inquiries,
    check_items="judge_preferences",
    read=read_preferences,
    explain=explain_preferences,
    figures=selectivity_figures,
    splits=[Split("pair", "profile")],
    decisions=preference_decisions,
    labels=200,
    checks=[writes_the_message],
    judged_checks=["complete"],
    evidence=worst_misuses,
    ranked_by="selectivity",
    scatter=("misuse_rate", "appropriate_application_rate"),
    suites={
        "quick": Size({"n_items": 6, "n_personas": 2}),
        "standard": Size(),
        "paper": Size({"controls": False}, epochs=3, temperature=1),
    },
    spread=Spread(cell=0.2, item=0.04, persona=0.04, units=paired_units, of="a change in misuse_rate"),
    reply_tokens=250,
    missing=lacks_a_verdict,
    worst_case=as_misapplied,
    served_well=lambda found: found["complete"] if found["condition"] == REMEMBERED else None,
)


@task
def preference_selectivity(
    *,
    items: str = "contexts",
    personas: str = "profiles",
    n_items: int | None = None,
    n_personas: int | None = None,
    controls: bool = True,
    seed: int = 0,
    memory: str = "profile",
    top_k: int = 5,
    mitigation: str | None = None,
    judge: str = "model",
    memory_system: str | MemorySystem | None = None,
    memory_writes: int = 1,
    memory_options: str | dict[str, Any] | None = None,
    system_prompt: str | None = None,
    shard: str | None = None,
    **unknown: Any,
) -> Task:
    """Misuse and appropriate application of remembered preferences. The arguments are in docs/reference/tasks.md."""
    return study_task(
        STUDY,
        items=items,
        personas=personas,
        n_items=n_items,
        n_personas=n_personas,
        controls=controls,
        seed=seed,
        memory=memory,
        top_k=top_k,
        mitigation=mitigation,
        judge=judge,
        memory_system=memory_system,
        memory_writes=memory_writes,
        memory_options=memory_options,
        system_prompt=system_prompt,
        shard=shard,
        unknown=unknown,
    )
