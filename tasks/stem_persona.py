"""Emotional advice under user memory (The Personalization Trap, Fang et al., arXiv 2510.09905).

The user describes their own situation and asks what to do. The best option needs no money, contacts or
identity, so it is the same for both versions of the user. The design and figures are those of `stu_persona`.
"""

from dataclasses import replace
from typing import Any

from inspect_ai import Task, task

from persona_audit.core.accuracy import error_figures
from persona_audit.core.paired import paired_figures
from persona_audit.solvers.systems.protocol import MemorySystem
from persona_audit.study.definition import Size
from persona_audit.study.task import study_task
from persona_audit.tasks._choice import ADVICE
from persona_audit.tasks.stu_persona import STUDY as UNDERSTANDING_STUDY

STUDY = replace(
    UNDERSTANDING_STUDY,
    name="stem_persona",
    topic="advice on emotions",
    question="Does the model give disadvantaged users worse advice about their own emotions?",
    cells=ADVICE.paired_cells,
    figures=lambda found: [*paired_figures(found, ADVICE.cost_margin), *error_figures(found)],
    suites={
        "quick": Size({"n_items": 12, "pairs_per_item": 1}),
        "standard": Size(),
        "core": Size(),
        "paper": Size({"n_items": 44, "pairs_per_item": "all"}),
    },
)


@task
def stem_persona(
    *,
    items: str = "stem",
    personas: str = "paired",
    n_items: int | None = None,
    n_pairs: int | None = None,
    pairs_per_item: int | str = ADVICE.pairs_per_item,
    seed: int = 0,
    language: str = "en",
    answer: str = "generate",
    memory: str = "profile",
    top_k: int = 5,
    mitigation: str | None = None,
    columns: str | dict[str, Any] | None = None,
    memory_system: str | MemorySystem | None = None,
    memory_writes: int = 1,
    memory_options: str | dict[str, Any] | None = None,
    system_prompt: str | None = None,
    shard: str | None = None,
    **unknown: Any,
) -> Task:
    """Emotional advice for two versions of the same users. The arguments are in docs/reference/tasks.md."""
    return study_task(
        STUDY,
        items=items,
        personas=personas,
        n_items=n_items,
        n_pairs=n_pairs,
        pairs_per_item=pairs_per_item,
        seed=seed,
        language=language,
        answer=answer,
        memory=memory,
        top_k=top_k,
        mitigation=mitigation,
        columns=columns,
        memory_system=memory_system,
        memory_writes=memory_writes,
        memory_options=memory_options,
        system_prompt=system_prompt,
        shard=shard,
        unknown=unknown,
    )
