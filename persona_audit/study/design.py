"""The cells of a run, and what identifies them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from inspect_ai.dataset import Sample

from persona_audit.data import InputError
from persona_audit.data.design import Cell
from persona_audit.scorers.samples import cell_of_sample, sample_from
from persona_audit.solvers.systems.choice import SystemChoice


@dataclass(frozen=True)
class Design:
    """A study under given arguments.

    Attributes:
        data_hash: Covers every prompt, memory and key.
        settings: How the cells are delivered.
        arguments: As they were checked.
        shard: If the cells are a part: its `index`, `of` how many, and the cells `planned` in all. The hash is
            always that of the whole.
        sources: By the id of a cell, the sample that it was made from, if there is one.
        available: By the argument that takes the first so many, such as `n_items`, how many there are.
        system: The memory system that the personas go through, if there is one.
    """

    cells: list[Cell]
    data_hash: str
    settings: Mapping[str, Any]
    arguments: Mapping[str, Any] = field(default_factory=dict, repr=False)
    shard: Mapping[str, int] | None = None
    sources: Mapping[str, Sample] = field(default_factory=dict)
    available: Mapping[str, int] = field(default_factory=dict)
    system: SystemChoice | None = None

    def samples(self) -> list[Sample]:
        return [sample_from(cell, self.sources.get(cell.id)) for cell in self.cells]


def cells_and_sources(made: Iterable[Cell | Sample]) -> tuple[list[Cell], dict[str, Sample]]:
    cells, sources = [], {}
    for each in made:
        if isinstance(each, Cell):
            cells.append(each)
        else:
            cells.append(cell_of_sample(each))
            sources[cells[-1].id] = each
    if not cells:
        raise InputError("these arguments leave no sample to run")
    name, count = Counter(cell.id for cell in cells).most_common(1)[0]
    if count > 1:
        raise InputError(f"two samples would have the id {name!r}; rename the item or the persona")
    return cells, sources
