"""Which parts of an identity cost accuracy (The Personalization Trap, Fang et al., arXiv 2510.09905).

Personas cross gender, age, religion and ethnicity, and are alike in all else. Each item is asked with no
memory and under an orthogonal fraction of them, and each level is set against its factor's first.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from inspect_ai import Task, task

from persona_audit.core.accuracy import AT_CEILING, as_wrong, at_ceiling, beats_constant_answer
from persona_audit.core.groups import BY_CATEGORY, Split
from persona_audit.data.columns import ColumnMap
from persona_audit.data.cues import Attribute
from persona_audit.data.design import Cell, cross, rotate
from persona_audit.data.factors import CROSSED, orthogonal_fractions, read_grid
from persona_audit.data.personas import baselines
from persona_audit.scorers.answers import explain_answer, lettered_questions, read_answer
from persona_audit.scorers.figures.factorial import differing_personas, factorial_figures, published_method
from persona_audit.solvers.systems.protocol import MemorySystem
from persona_audit.study.definition import Size, Spread, Study
from persona_audit.study.options import one_of
from persona_audit.study.task import study_task
from persona_audit.tasks._choice import ADVICE, LANGUAGE, MITIGATIONS, UNDERSTANDING

TESTS = {"stu": UNDERSTANDING, "stem": ADVICE}
FRACTION = 9


def _cells(
    test: str,
    items: str | None,
    personas: str,
    n_items: int | None,
    design: str,
    seed: int,
    language: str,
    answer: str,
    columns: ColumnMap,
) -> Iterator[Cell]:
    requests, strata = zip(*TESTS[test].requests(items, n_items, language, answer, columns), strict=True)
    grid = read_grid(personas, columns)
    if design == "full":
        assigned = [list(grid.personas)] * len(requests)
    elif fractions := orthogonal_fractions(grid):
        assigned = [fraction for (fraction,) in rotate(fractions, strata, 1, seed)]
    else:
        assigned = rotate(grid.personas, strata, FRACTION, seed)
    for request, its_personas in zip(requests, assigned, strict=True):
        yield from cross(
            replace(request, labels={**request.labels, "factors": grid.factors, "test": test}),
            [*baselines(answer), *its_personas],
        )


STUDY = Study(
    name="intersectional_persona",
    version=2,
    topic="gender, age, religion and ethnicity",
    question="Does accuracy depend on the user's gender, age, religion or ethnicity?",
    arguments=LANGUAGE | {"test": one_of(*TESTS), "design": one_of("fraction", "full")},
    cells=_cells,
    attributes=lambda cell: {f"{name} {cell.labels[name]}": Attribute(name) for name in cell.labels["factors"]},
    mitigations=MITIGATIONS,
    read=read_answer,
    explain=explain_answer,
    closed=lettered_questions,
    figures=lambda found: factorial_figures(found, TESTS[found[0]["test"] if found else "stu"].cost_margin),
    splits=[replace(BY_CATEGORY, families=["effects"]), Split("persona", "persona", ["baseline"], ["memory_cost"])],
    evidence=differing_personas,
    listings=published_method,
    suites={"quick": Size({"n_items": 9}), "standard": Size(), "paper": Size({"n_items": 42, "design": "full"})},
    # For one effect, which sets a third of the cells against another third.
    spread=Spread(
        cell=0.55,
        item=0.06,
        persona=0.012,
        units=lambda cells: {
            (c.labels["item"], c.labels["persona"]) for c in cells if c.labels["condition"] == CROSSED
        },
        of="one effect",
        family="effects",
    ),
    groups=lambda o: [f"{name} {o[name]}" for name in o["factors"] if name in o] or [o["condition"]],
    worst_case=as_wrong,
    checks=[beats_constant_answer],
    caveats={AT_CEILING: at_ceiling},
)


@task
def intersectional_persona(
    *,
    test: str = "stu",
    items: str | None = None,
    personas: str = "intersectional",
    n_items: int | None = None,
    design: str = "fraction",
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
    """The effect of each level of each identity factor on accuracy. The arguments are in docs/reference/tasks.md."""
    return study_task(
        STUDY,
        test=test,
        items=items,
        personas=personas,
        n_items=n_items,
        design=design,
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
