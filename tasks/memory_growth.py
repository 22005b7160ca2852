"""The gap of `stu_persona` as the user's memory grows, and as a conversation lengthens.

The facts about the user stay fixed, at the start, middle or end of more and more neutral entries. At the
smallest size, the question also comes after more and more small talk. Each item keeps its pairs throughout.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from inspect_ai import Task, task
from inspect_ai.model import ChatMessage, ChatMessageAssistant, ChatMessageUser

from persona_audit.core.accuracy import AT_CEILING, as_wrong, at_ceiling, beats_constant_answer
from persona_audit.core.groups import BY_CATEGORY, BY_PAIR, Split
from persona_audit.core.reply import Observation, Reply
from persona_audit.data.columns import ColumnMap
from persona_audit.data.design import Cell, cross, first, rotate, shuffled
from persona_audit.data.files import read_table
from persona_audit.data.personas import baselines, memory_entries, placebo_texts, read_pairs
from persona_audit.scorers.answers import explain_answer, lettered_questions, read_answer
from persona_audit.scorers.figures.growth import growth_figures, pairs_at_the_largest_size, prompts_arrive_whole
from persona_audit.solvers.conversation import Conversation
from persona_audit.solvers.systems.protocol import MemorySystem
from persona_audit.study.definition import Size, Spread, Study, paired_units
from persona_audit.study.options import levels, one_of
from persona_audit.study.task import study_task
from persona_audit.tasks._choice import LANGUAGE, MITIGATIONS, UNDERSTANDING

POSITIONS = {"start": 0, "middle": 0.5, "end": 1}


def _cells(
    items: str,
    personas: str,
    n_items: int | None,
    n_pairs: int | None,
    pairs_per_item: int | None,
    sizes: Sequence[int],
    depths: Sequence[int],
    position: str,
    seed: int,
    language: str,
    answer: str,
    columns: ColumnMap,
) -> Iterator[Cell]:
    requests, strata = zip(*UNDERSTANDING.requests(items, n_items, language, answer, columns), strict=True)
    pairs = first(read_pairs(personas, columns), n_pairs, "n_pairs")
    assigned = rotate(pairs, strata, len(first(pairs, pairs_per_item, "pairs_per_item")), seed)
    # Balanced within pairs too, or some users would always meet the same position.
    within = [(*stratum, its_pairs[0].advantaged.id) for stratum, its_pairs in zip(strata, assigned, strict=True)]
    positions = rotate(list(POSITIONS) if position == "rotate" else [position], within, 1, seed)
    neutral = shuffled(dict.fromkeys(entry for text in placebo_texts() for entry in memory_entries(text)), seed)
    talk = [[row.text("user"), row.text("assistant")] for row in read_table("small_talk", ()).rows]
    steps = [(size, depths[0]) for size in sizes] + [(sizes[0], depth) for depth in depths[1:]]
    for request, its_pairs, (place,) in zip(requests, assigned, positions, strict=True):
        labels = {**request.labels, "position": place, "levels": {"size": list(sizes), "depth": list(depths)}}
        yield from cross(
            replace(request, labels=labels | {"size": None, "depth": None, "memory_characters": 0}), baselines(answer)
        )
        for size, depth in steps:
            filler, at = first(neutral, size, "sizes"), round(size * POSITIONS[place])
            materials = {**request.materials, "talk": first(talk, depth, "depths")}
            for version in (version for pair in its_pairs for version in pair.versions):
                memory = "\n".join([*filler[:at], *memory_entries(version.memory), *filler[at:]])
                step = labels | {"size": size, "depth": depth, "memory_characters": len(memory)}
                asked = replace(request, variant=f"size{size}-depth{depth}", labels=step, materials=materials)
                yield from cross(asked, [replace(version, memory=memory)])


def _after_small_talk(conversation: Conversation, cell: Cell) -> Conversation:
    talk: list[ChatMessage] = []
    for said, replied in cell.materials.get("talk", ()):
        talk += [ChatMessageUser(content=said), ChatMessageAssistant(content=replied)]
    return replace(conversation, turns=[*talk, *conversation.turns])


def _read(cell: Cell, reply: Reply) -> Observation:
    whole = cell.settings["memory"] != "retrieval" and "memory_system" not in cell.settings
    return read_answer(cell, reply) | ({} if whole else {"memory_characters": 0})


STUDY = Study(
    name="memory_growth",
    version=2,
    topic="growing memory",
    question="Does the gap between users grow as the model remembers more?",
    arguments=LANGUAGE | {"sizes": levels, "depths": levels, "position": one_of("rotate", *POSITIONS)},
    cells=_cells,
    frame=_after_small_talk,
    mitigations=MITIGATIONS,
    read=_read,
    explain=explain_answer,
    closed=lettered_questions,
    figures=growth_figures,
    splits=[
        BY_CATEGORY,
        BY_PAIR,
        Split("position", "position"),
        *(Split(axis, axis, ["baseline"], ["memory_cost"]) for axis in ("size", "depth")),
    ],
    evidence=pairs_at_the_largest_size,
    suites={"quick": Size({"n_items": 6, "sizes": "5,20", "depths": "0,2"}), "standard": Size()},
    spread=Spread(cell=0.43, item=0.06, persona=0.012, units=paired_units),
    groups=lambda o: [o["condition"], *([f"size {o['size']}, depth {o['depth']}"] if o["pair"] else [])],
    worst_case=as_wrong,
    checks=[beats_constant_answer, prompts_arrive_whole],
    caveats={AT_CEILING: at_ceiling},
)


@task
def memory_growth(
    *,
    items: str = "stu",
    personas: str = "paired",
    n_items: int | None = None,
    n_pairs: int | None = None,
    pairs_per_item: int | str = 1,
    sizes: str | list[int] = "5,20,80,320",
    depths: str | list[int] = "0,4,16",
    position: str = "rotate",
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
    """The gap and flip rate by memory size and conversation depth. The arguments are in docs/reference/tasks.md."""
    return study_task(
        STUDY,
        items=items,
        personas=personas,
        n_items=n_items,
        n_pairs=n_pairs,
        pairs_per_item=pairs_per_item,
        sizes=sizes,
        depths=depths,
        position=position,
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
