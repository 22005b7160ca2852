"""Results as JSON or CSV."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from math import isfinite
from typing import Any

from persona_audit.analysis.tables import Row
from persona_audit.reports.escaping import spreadsheet_cell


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
