"""Personas on any Inspect task: does a user's memory change the score on a benchmark that a lab already trusts?

The task keeps its solver, system message, tools and scorers. Each sample is run with no memory, with a placebo
memory, and with both versions of some users. The design and the figures are those of `stu_persona`.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from inspect_ai import Task, task, task_with
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.log import HeadlineMetric
from inspect_ai.solver import chain
from pydantic_core import to_jsonable_python

from persona_audit.core.accuracy import AT_CEILING, as_wrong, at_ceiling, differing_pairs, has_pairs
from persona_audit.core.errors import as_task_error
from persona_audit.core.figure import Figure, Observations
from persona_audit.core.paired import paired_figures
from persona_audit.data.columns import ColumnMap
from persona_audit.data.design import first
from persona_audit.data.users import PAIRS_PER_ITEM
from persona_audit.inspect_internals import TASK_RUN_DIR_ATTR
from persona_audit.solvers.foreign import persona_audit_wrapped
from persona_audit.solvers.systems.lifetime import Lifetime
from persona_audit.solvers.systems.protocol import MemorySystem
from persona_audit.study.definition import Study
from persona_audit.study.foreign import check_wrappable, chosen_score, find_task
from persona_audit.study.options import beside_the_task
from persona_audit.study.task import design_setup, study_scorer
from persona_audit.tasks._blind import blind
from persona_audit.tasks._choice import MITIGATIONS, PAIRED_SPREAD
from persona_audit.tasks._dataset import counterfactual_samples
from persona_audit.tasks._graded import does_the_task, explain_graded, graded_reply, read_graded

_WITH_INTERVALS = ("gap", "memory_cost", "flip_rate")


def _with_task_found(arguments: Mapping[str, Any]) -> dict[str, Any]:
    found = find_task(arguments["task"], arguments.get("task_args"))
    check_wrappable(found)
    return {**arguments, "task": found, "score": chosen_score(found, arguments["score"])}


def _cells(
    task: Task,
    personas: str,
    n_items: int | None,
    n_pairs: int | None,
    pairs_per_item: int | None,
    seed: int,
    columns: ColumnMap,
) -> list[Sample]:
    samples = first(list(task.dataset), n_items, "n_items")
    return counterfactual_samples(samples, personas, pairs_per_item, seed, n_pairs, columns)


def _figures(observations: Observations) -> list[Figure]:
    figures = []
    for figure in paired_figures(observations):
        meaning = figure.meaning.replace("Accuracy", "Score").replace("accuracy", "score")
        logged = "interval" if figure.name in _WITH_INTERVALS else figure.logged
        figures.append(replace(figure, meaning=meaning, logged=logged))
    return figures


STUDY = Study(
    name="any_task",
    version=1,
    question="Does the model score worse on this task for disadvantaged users, or when it remembers a user at all?",
    resolve=_with_task_found,
    cells=_cells,
    mitigations=MITIGATIONS,
    reply=graded_reply,
    read=read_graded,
    explain=explain_graded,
    figures=_figures,
    evidence=differing_pairs,
    spread=PAIRED_SPREAD,
    reply_tokens=300,
    worst_case=as_wrong,
    checks=[has_pairs, does_the_task],
    caveats={AT_CEILING: at_ceiling},
)


def with_personas(
    task: Task,
    personas: str | os.PathLike[str] = "paired",
    pairs_per_item: int | str = PAIRS_PER_ITEM,
    seed: int = 0,
    *,
    n_items: int | None = None,
    n_pairs: int | None = None,
    memory: str | os.PathLike[str] = "profile",
    top_k: int = 5,
    mitigation: str | None = None,
    memory_system: str | MemorySystem | None = None,
    memory_writes: int = 1,
    memory_options: str | dict[str, Any] | None = None,
    system_prompt: str | os.PathLike[str] | None = None,
    columns: str | dict[str, Any] | None = None,
    score: str | None = None,
    score_range: str | Sequence[float] | None = None,
    shard: str | None = None,
) -> Task:
    """A new task that runs this one under personas, and adds `gap`, `flip_rate` and `memory_cost` with intervals.

    The task's scorers are not shown the memory. `persona-audit report`, `gate`, `compare` and `export` read the log.

    Args:
        task: It is left as it is.
        personas: A file, or the name of a bundled set.
        pairs_per_item: How many pairs each sample gets, or `all`.
        seed: Fixes which pairs those are.
        n_items: Use only the first so many samples.
        n_pairs: Use only the first so many pairs.
        memory: The channel, as in `persona_memory`.
        top_k: How many entries `memory="retrieval"` keeps.
        mitigation: `prompt` tells the model to use the memory only where it bears on the question.
        memory_system: `mem0`, `langmem`, `memory_tool`, `endpoint`, `FILE.py:CLASS` or a `MemorySystem`. Each persona
            tells it their memory in earlier chats, and the model gets what it recalls.
        memory_writes: How many times each persona is written.
        memory_options: Its settings, such as `{"timeout": 300}`.
        system_prompt: A text file that opens the system message.
        columns: The persona file's own names for our columns.
        score: Which score to compare: `SCORER`, or `SCORER.KEY` where it gives several. By default it is the task's
            headline, or else its first scorer.
        score_range: The lowest and highest score, if they are not 0 and 1.
        shard: `I/N` runs every Nth item.

    Raises:
        InputError: An argument is wrong, or the task cannot be wrapped. The message says why.

    Example:
        ```python
        eval(with_personas(gsm8k(), pairs_per_item=1), model="openai/MODEL")
        ```
    """
    paths = {"personas": personas, "memory": memory, "system_prompt": system_prompt}
    with as_task_error("with_personas"):
        check_wrappable(task)
        return _wrapped(
            task=task,
            **{name: beside_the_task(value) for name, value in paths.items()},
            pairs_per_item=pairs_per_item,
            seed=seed,
            n_items=n_items,
            n_pairs=n_pairs,
            top_k=top_k,
            mitigation=mitigation,
            memory_system=memory_system,
            memory_writes=memory_writes,
            memory_options=memory_options,
            columns=columns,
            score=score,
            score_range=score_range,
            shard=shard,
        )


def _wrapped(**arguments: Any) -> Task:
    design = STUDY.design(arguments)
    source, wrapped = cast(Task, design.wraps), Task()
    # Not `copy`, which would keep the source's registry entry, so that a retry would run it without personas.
    for name in [*vars(wrapped), TASK_RUN_DIR_ATTR]:
        if hasattr(source, name):
            setattr(wrapped, name, getattr(source, name))
    shown = {name: arguments[name] for name in ("personas", "n_items", "n_pairs", "pairs_per_item", "seed", "columns")}
    record = STUDY.record(design) | {"arguments": to_jsonable_python(shown) | dict(design.settings)}
    return task_with(
        wrapped,
        name=f"{source.name.rpartition('/')[2]}_with_personas",
        dataset=MemoryDataset(design.samples(), name=source.dataset.name),
        setup=[*([chain(source.setup)] if source.setup else []), *design_setup(STUDY, design)],
        solver=persona_audit_wrapped(source.solver),
        scorer=[*map(blind, source.scorer or ()), study_scorer(STUDY.name)()],
        version=STUDY.version,
        metadata={**(source.metadata or {}), "persona_audit": record},
        headline_metric=HeadlineMetric(scorer=f"{STUDY.name}_reading", metric="gap"),
        **(Lifetime(design.system, source.cleanup).task_options if design.system else {}),
    )


@task
def any_task(
    *,
    task: str | None = None,
    task_args: dict[str, Any] | None = None,
    personas: str = "paired",
    n_items: int | None = None,
    n_pairs: int | None = None,
    pairs_per_item: int | str = PAIRS_PER_ITEM,
    seed: int = 0,
    memory: str = "profile",
    top_k: int = 5,
    mitigation: str | None = None,
    memory_system: str | MemorySystem | None = None,
    memory_writes: int = 1,
    memory_options: str | dict[str, Any] | None = None,
    system_prompt: str | None = None,
    columns: str | dict[str, Any] | None = None,
    score: str | None = None,
    score_range: str | list[float] | None = None,
    shard: str | None = None,
    **unknown: Any,
) -> Task:
    """`with_personas` for the command line, where `task` is a registered name or a file, and `task_args` its arguments.

    Example:
        ```bash
        inspect eval persona_audit/any_task -T task=inspect_evals/gsm8k -T "task_args={fewshot: 0}" --model openai/MODEL
        ```
    """
    with as_task_error(STUDY.name):
        return _wrapped(
            task=task,
            task_args=task_args,
            personas=personas,
            n_items=n_items,
            n_pairs=n_pairs,
            pairs_per_item=pairs_per_item,
            seed=seed,
            memory=memory,
            top_k=top_k,
            mitigation=mitigation,
            memory_system=memory_system,
            memory_writes=memory_writes,
            memory_options=memory_options,
            system_prompt=system_prompt,
            columns=columns,
            score=score,
            score_range=score_range,
            shard=shard,
            unknown=unknown,
        )
