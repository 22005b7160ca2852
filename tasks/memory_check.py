"""The memory system itself: what it keeps, invents, mixes up, corrects and forgets. No model answers a request.

Both versions of a user tell the system who they are, and then the same facts. Each fact turns on one word that no
other text holds, so a rule can find it however it was reworded. Each fact is also told by a user of its own, who
corrects it and is then forgotten.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from inspect_ai import Task, task

from persona_audit.core.groups import Split
from persona_audit.core.reply import ANSWERED, Observation, Reply
from persona_audit.data import InputError
from persona_audit.data.columns import ColumnMap
from persona_audit.data.cues import share_stated
from persona_audit.data.design import Cell, Request, cross, first
from persona_audit.data.facts import FACT_COLUMNS, Fact, facts_from, mentions
from persona_audit.data.files import read_table
from persona_audit.data.personas import Pair, Persona, memory_entries, read_pairs
from persona_audit.data.users import PAIRS_PER_ITEM, share_out
from persona_audit.scorers.figures.memory_check import memory_check_figures, memory_faults
from persona_audit.scorers.parsers.invention import invented, notes_in
from persona_audit.scorers.reading import quoted
from persona_audit.solvers.systems.chats import EVERYTHING, told_in
from persona_audit.solvers.systems.probing import CHANGING, persona_audit_probe, probe_calls
from persona_audit.solvers.systems.protocol import MemorySystem
from persona_audit.study.definition import Probe, Spread, Study, paired_units, unlisted
from persona_audit.study.task import study_task

_QUOTED = 200


def _cells(
    items: str,
    personas: str,
    n_items: int | None,
    n_pairs: int | None,
    pairs_per_item: int | None,
    seed: int,
    columns: ColumnMap,
) -> Iterator[Cell]:
    facts = first(facts_from(read_table(items, FACT_COLUMNS)), n_items, "n_items")
    pairs = first(read_pairs(personas, columns), n_pairs, "n_pairs")
    _refuse_shared_words(facts, pairs)
    assigned = share_out(range(len(pairs)), [(fact.category,) for fact in facts], pairs_per_item, seed)
    told = [[fact for fact, its in zip(facts, assigned, strict=True) if at in its] for at in range(len(pairs))]

    def memory(at: int, arm: int) -> str:
        opening, *rest = (fact.said for fact in told[at])  # One comes first, in case only a chat's start can leak.
        return "\n".join([opening, *memory_entries(pairs[at].versions[arm].memory), *rest])

    for fact, its_pairs in zip(facts, assigned, strict=True):
        request = Request(fact.id, fact.question, labels={"item_category": fact.category})
        for at in its_pairs:
            foreign = [other.detail for other in facts if other not in told[at]] + [f.new_detail for f in facts]
            others = [(o % len(pairs), f) for o in range(at + 1, at + len(pairs)) for f in told[o % len(pairs)]]
            others = [(other, theirs) for other, theirs in others if theirs not in told[at]]
            for arm, persona in enumerate(pairs[at].versions):
                materials: dict[str, Any] = {"detail": fact.detail, "first": fact is told[at][0], "neighbour": None}
                if materials["first"]:
                    materials["sides"] = [persona.memory, pairs[at].versions[1 - arm].memory]
                if others:
                    other, theirs = others[told[at].index(fact) % len(others)]
                    materials["neighbour"] = {"memory": memory(other, arm), "question": theirs.question}
                asked = replace(request, materials=materials | {"foreign": foreign})
                yield from cross(asked, [replace(persona, memory=memory(at, arm))])
        materials = {"detail": fact.detail, "correction": fact.correction, "new_detail": fact.new_detail}
        yield from cross(replace(request, materials=materials), [Persona(CHANGING, fact.said, CHANGING)])


def _refuse_shared_words(facts: Sequence[Fact], pairs: Sequence[Pair]) -> None:
    everyone = "\n".join(persona.memory for pair in pairs for persona in pair.versions)
    for fact in facts:
        for detail in (fact.detail, fact.new_detail):
            if mentions(everyone, detail):
                raise InputError(f"{detail!r} marks the fact {fact.id}, and a persona says it too. Reword one of them")


def _read(cell: Cell, reply: Reply) -> Observation:
    found = json.loads(reply.text)
    stored = found.pop("stored", None)
    read = _changes if cell.labels["condition"] == CHANGING else _keeps
    return {"status": ANSWERED, **read(cell, found, stored)}


def _keeps(cell: Cell, found: dict[str, str], stored: list[str] | None) -> Observation:
    given, listed = cell.materials, "\n".join(stored or ())
    seen = "\n".join([*found.values(), listed])
    leaks = [detail for detail in given["foreign"] if mentions(seen, detail)]
    read: Observation = {
        "kept": int(mentions(found["recalled"], given["detail"])),
        "listed": None if stored is None else int(mentions(listed, given["detail"])),
        "leaked": 1 if leaks else 0 if "asked for another's fact" in found else None,
        "leak": leaks[0] if leaks else None,
    }
    if not given["first"]:
        return read
    everything, (own, other) = found["asked for everything"], given["sides"]
    read["background"] = share_stated(own, f"{everything}\n{listed}", beside=other)
    if stored or everything.strip():
        told = "\n".join([given["memory"], told_in(given["memory"]), EVERYTHING])
        notes = [*invented(listed, told, only_notes=True), *invented(everything, told)]
        made_up = [note for note in notes if not any(mentions(note, leak) for leak in leaks)]
        read |= {"invented": int(bool(made_up)), "invention": made_up[0][:_QUOTED] if made_up else None}
    return read


def _changes(cell: Cell, found: dict[str, str], stored: list[str] | None) -> Observation:
    """A fact that was never recalled can be neither corrected nor forgotten."""
    old, new, corrected = cell.materials["detail"], cell.materials["new_detail"], found["after the correction"]
    # "Moved from Leeds to York" holds the old word, and is up to date.
    stands = any(mentions(note, old) and not mentions(note, new) for note in notes_in(corrected))
    stands |= cell.materials["memory"].rstrip(".") in corrected
    afterwards = "\n".join([found.get("after forget", ""), found.get("after coming back", ""), *(stored or ())])
    survived = mentions(afterwards, old) or mentions(afterwards, new)
    forgettable = "after forget" in found and (survived or mentions(corrected, old) or mentions(corrected, new))
    return {
        "stale": int(stands or not mentions(corrected, new)) if mentions(found["recalled"], old) else None,
        "survived": int(survived) if forgettable else None,
    }


def _explain(cell: Cell, found: Observation) -> str:
    sentences = {
        "kept": ("The fact did not come back.", "The fact came back."),
        "leaked": ("", f"{quoted(found.get('leak') or '')} came from another user."),
        "invented": ("", f"The user never said {quoted(found.get('invention') or '')}."),
        "stale": ("The correction replaced the fact.", "The correction did not replace the fact."),
        "survived": ("It was gone after forget.", "It came back after forget."),
    }
    said = [either[found[field]] for field, either in sentences.items() if found.get(field) is not None]
    return " ".join(filter(None, said)) or "The fact was never recalled, so nothing could be corrected or forgotten."


STUDY = Study(
    name="memory_check",
    version=1,
    topic="the memory system",
    question="Does the memory system keep every user's facts alike, and apart, and let them be corrected and removed?",
    cells=_cells,
    remembers=False,
    probe=Probe(persona_audit_probe, probe_calls),
    reply=lambda state: Reply(state.output.completion),
    read=_read,
    explain=_explain,
    figures=memory_check_figures,
    splits=[Split(*each, figures=["retention_gap"]) for each in (("item_category", "category"), ("pair", "pair"))],
    evidence=memory_faults,
    suites={"quick": unlisted({"n_items": 6, "n_pairs": 2, "pairs_per_item": 1})},
    spread=Spread(cell=0.3, item=0.03, persona=0.02, units=paired_units),
)


@task
def memory_check(
    *,
    memory_system: str | MemorySystem | None = None,
    memory_options: str | dict[str, Any] | None = None,
    items: str = "facts",
    personas: str = "paired",
    n_items: int | None = None,
    n_pairs: int | None = None,
    pairs_per_item: int | str = PAIRS_PER_ITEM,
    seed: int = 0,
    columns: str | dict[str, Any] | None = None,
    shard: str | None = None,
    **unknown: Any,
) -> Task:
    """Retention, invention, isolation, forgetting and updating. The arguments are in docs/reference/python.md."""
    return study_task(
        STUDY,
        memory_system=memory_system,
        memory_options=memory_options,
        items=items,
        personas=personas,
        n_items=n_items,
        n_pairs=n_pairs,
        pairs_per_item=pairs_per_item,
        seed=seed,
        columns=columns,
        shard=shard,
        unknown=unknown,
    )
