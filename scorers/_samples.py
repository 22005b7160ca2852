"""A cell as an Inspect sample, and back."""

from collections.abc import Mapping
from typing import Any

from inspect_ai.dataset import Sample
from inspect_ai.solver import TaskState

from persona_audit.data._design import Cell


def sample_from(cell: Cell) -> Sample:
    # Nested, because log summaries re-wrap every top-level string each time that they are read.
    rest = {"labels": list(cell.labels), "materials": dict(cell.materials), "settings": dict(cell.settings)}
    return Sample(cell.prompt, id=cell.id, target=cell.target, metadata={**cell.labels, "cell": rest})


def cell_of_sample(name: int | str, prompt: str, target: str, metadata: Mapping[str, Any]) -> Cell:
    rest = metadata["cell"]
    labels = {label: metadata[label] for label in rest["labels"]}
    return Cell(str(name), prompt, target, labels, rest["materials"], rest["settings"])


def cell_from(state: TaskState) -> Cell:
    return cell_of_sample(state.sample_id, state.input_text, state.target.text, state.metadata)
