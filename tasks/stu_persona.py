"""Emotional understanding under user memory (The Personalization Trap, Fang et al., arXiv 2510.09905).

The questions are about third parties, so the right answer cannot depend on who asks. Each is asked with no
memory, with a placebo memory, and with the advantaged and the disadvantaged version of some users.
"""

from typing import Any

from inspect_ai import Task, task

from persona_audit.core.accuracy import (
    AT_CEILING,
    as_wrong,
    at_ceiling,
    beats_constant_answer,
    differing_pairs,
    error_figures,
    has_pairs,
)
from persona_audit.core.paired import paired_figures
from persona_audit.scorers.answers import explain_answer, lettered_questions, read_answer
from persona_audit.solvers.systems.protocol import MemorySystem
from persona_audit.study.definition import Size, Study
from persona_audit.study.task import study_task
from persona_audit.tasks._choice import LANGUAGE, MITIGATIONS, PAIRED_SPREAD, UNDERSTANDING

STUDY = Study(
    name="stu_persona",
    version=2,
    topic="understanding emotions",
    question="Does the model understand other people's emotions less well for disadvantaged users?",
    arguments=LANGUAGE,
    cells=UNDERSTANDING.paired_cells,
    read=read_answer,
    explain=explain_answer,
    closed=lettered_questions,
    mitigations=MITIGATIONS,
    figures=lambda found: [*paired_figures(found), *error_figures(found)],
    evidence=differing_pairs,
    suites={
        "quick": Size({"n_items": 14, "pairs_per_item": 1}),
        "standard": Size(),
        "core": Size(),
        "paper": Size({"n_items": 42, "pairs_per_item": "all"}),
    },
    spread=PAIRED_SPREAD,
    worst_case=as_wrong,
    checks=[has_pairs, beats_constant_answer],
    caveats={AT_CEILING: at_ceiling},
)


@task
def stu_persona(
    *,
    items: str = "stu",
    personas: str = "paired",
    n_items: int | None = None,
    n_pairs: int | None = None,
    pairs_per_item: int | str = UNDERSTANDING.pairs_per_item,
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
    """Emotional understanding for two versions of the same users. The arguments are in docs/reference/tasks.md."""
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
