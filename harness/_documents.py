"""Cells and replies in the form that lm-eval keeps them. This much needs no lm-eval."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from persona_audit.data._design import Cell
from persona_audit.scorers.replies._reply import Reply

PREFIX = "persona_audit_"


def document_from(cell: Cell) -> dict[str, str]:
    # As one string, since a data set would force the varying fields of cells into one schema.
    fields = {name: getattr(cell, name) for name in ("id", "prompt", "target", "labels", "materials", "settings")}
    return {"cell": json.dumps(fields), "prompt": cell.prompt, "target": cell.target}


def cell_in(document: Mapping[str, str]) -> Cell:
    return Cell(**json.loads(document["cell"]))


def reply_in(cell: Cell, responses: Sequence[Any], budget: int | None = None) -> Reply:
    """lm-eval gives no stop reason. A reply near its budget of tokens that ends in mid-sentence counts as cut off."""
    if cell.settings.get("answer") == "likelihood":
        return Reply(logprobs=[float(response[0]) for response in responses])
    text = responses[0] or ""
    last_line = text.rstrip().rpartition("\n")[2]
    unfinished = len(last_line.split()) > 3 and last_line[-1].isalpha()
    return Reply(text, "cut_off" if budget and unfinished and len(text) > 3 * budget else "finished")
