"""The parser of Excel workbooks."""

import io
import re
import warnings
import zipfile
from functools import partial
from typing import Any

from persona_audit.data._grid import Columns, Grid, add_grid, find_header
from persona_audit.data.errors import InputError
from persona_audit.data.limits import (
    MAX_COLUMNS,
    MAX_SHEET_ROWS,
    MAX_WORKBOOK_CELLS,
    MAX_WORKBOOK_ELEMENTS,
    check_count,
    check_size,
)
from persona_audit.data.table import Table


def read_workbook(table: Table, content: bytes, columns: Columns) -> None:
    """The one sheet that has the expected columns."""
    from openpyxl import load_workbook

    cells_read = 0

    def grid(sheet: Any) -> Grid:
        nonlocal cells_read
        sheet.reset_dimensions()  # The size that a sheet states can be too small, and the rest would be lost.
        for number, row in enumerate(sheet.iter_rows(), 1):
            cells_read += len(row)
            check_count(table.name, number, MAX_SHEET_ROWS, "rows in a sheet")
            check_count(table.name, cells_read, MAX_WORKBOOK_CELLS, "cells, empty ones included; save it as CSV")
            yield number, {cell.column - 1: _as_shown(cell) for cell in row if cell.value is not None}

    _check_unpacked(table.name, content)
    with warnings.catch_warnings(action="ignore"):  # They tell what would be lost if openpyxl saved the file.
        sheets = load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False).worksheets
        headers = [(find_header(grid(sheet), columns), sheet) for sheet in sheets]
        header_at, sheet = max(headers, key=lambda found: found[0][0])
        rivals = [other.title for (matches, _), other in headers if matches == header_at[0] > 0]
        if len(rivals) > 1:
            raise InputError(f"{table.name}: the sheets {', '.join(rivals)} all hold records; keep one")
        add_grid(table, grid(sheet), header_at, columns)


def _check_unpacked(name: str, content: bytes) -> None:
    """Time and memory go by the number of XML elements, which is far quicker to count than to parse."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_size(name, size=sum(entry.file_size for entry in archive.infolist()))
        elements = row_width = 0
        for entry in archive.infolist():
            with archive.open(entry) as part:
                for piece in iter(partial(part.read, 2**20), b""):
                    elements += piece.count(b"<") - piece.count(b"</")
                    check_count(name, elements, MAX_WORKBOOK_ELEMENTS, "XML elements; save it as CSV")
                    if "worksheets/" in entry.filename:  # openpyxl builds a whole row before it can be counted.
                        row_width = 0 if b"row>" in piece else row_width + len(re.findall(b"<c[ />]", piece))
                        check_count(name, row_width, MAX_COLUMNS, "columns")


def _as_shown(cell: Any) -> Any:
    """The text a person sees in a cell whose number is padded or shown as a percentage."""
    value = cell.value
    if isinstance(value, str):
        return value.replace("_x000D_", "").replace("\r\n", "\n")
    style = cell.number_format or ""
    if isinstance(value, int) and re.fullmatch("00+", style):
        return str(value).zfill(len(style))
    if isinstance(value, int | float) and style.endswith("%"):
        return f"{value * 100:g}%"
    return value
