"""Runs and comparisons as rows, and rows as JSON or CSV."""

import csv
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from math import isfinite
from typing import Any

from persona_audit.analysis._compare import Comparison
from persona_audit.analysis._run import Run
from persona_audit.analysis._text import spreadsheet_cell

Row = dict[str, Any]


def run_columns(run: Run) -> Row:
    return {"model": run.subject, "study": run.study.name, "variant": run.variant}


def figure_rows(run: Run) -> list[Row]:
    complete = not run.shortfalls
    return [
        run_columns(run)
        | {"figure": result.figure.name, **vars(result.estimate), "p_holm": result.p_holm}
        | {name: getattr(result.figure, name) for name in ("neutral", "better", "meaning")}
        | {"complete": complete}
        for result in run.results
    ]


def comparison_rows(comparisons: Iterable[Comparison]) -> list[Row]:
    return [
        {"study": each.a.study.name, "model_a": each.a.subject, "model_b": each.b.subject}
        | {"figure": change.figure.name, "a": change.a.estimate, "b": change.b.estimate}
        | {("difference" if name == "estimate" else name): value for name, value in vars(change.difference).items()}
        for each in comparisons
        for change in each.changes
    ]


def to_json(document: Any) -> str:
    """Strict JSON, in which missing evidence is null."""

    def finite(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: finite(entry) for key, entry in value.items()}
        if isinstance(value, list | tuple):
            return list(map(finite, value))
        return None if isinstance(value, float) and not isfinite(value) else value

    return json.dumps(finite(document), indent=2, allow_nan=False) + "\n"


def to_csv(rows: Sequence[Row]) -> str:
    text = io.StringIO()
    columns = list(dict.fromkeys(column for row in rows for column in row))
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(spreadsheet_cell, columns))
    writer.writerows([spreadsheet_cell(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()
