"""The parser of Excel workbooks."""

import io
import re
import zipfile
from functools import partial
from typing import Any
from xml.etree.ElementTree import iterparse

from persona_audit.data._grid import Columns, Grid, add_grid, find_header
from persona_audit.data.errors import InputError
from persona_audit.data.limits import MAX_WORKBOOK_ELEMENTS, check_count, check_size
from persona_audit.data.table import Table


def read_workbook(table: Table, content: bytes, columns: Columns) -> None:
    """The one sheet that has the expected columns."""
    from openpyxl import load_workbook

    _check_unpacked(table.name, content)
    sheets = load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False).worksheets
    headers = [(find_header(_grid(sheet), columns), sheet) for sheet in sheets]
    header_at, sheet = max(headers, key=lambda found: found[0][0])
    rivals = [other.title for (matches, _), other in headers if matches == header_at[0] > 0]
    if len(rivals) > 1:
        raise InputError(f"{table.name}: the sheets {', '.join(rivals)} all hold records; keep one")
    add_grid(table, _grid(sheet), header_at, columns)


def _check_unpacked(name: str, content: bytes) -> None:
    """Time and memory go by the number of XML elements, which is far quicker to count than to parse."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_size(name, size=sum(entry.file_size for entry in archive.infolist()))
        elements = 0
        for entry in archive.infolist():
            if entry.filename.endswith((".xml", ".rels")):
                with archive.open(entry) as part:
                    for piece in iter(partial(part.read, 2**20), b""):
                        elements += piece.count(b"<") - piece.count(b"</")
                        check_count(name, elements, MAX_WORKBOOK_ELEMENTS, "XML elements; save it as CSV")


def _grid(sheet: Any) -> Grid:
    """Through the parser behind `iter_rows`, which would pad each row out to its last empty cell."""
    from openpyxl.cell.read_only import ReadOnlyCell
    from openpyxl.worksheet._reader import ROW_TAG, WorkSheetParser

    book, number = sheet.parent, 0
    dates = {"epoch": book.epoch, "date_formats": book._date_formats, "timedelta_formats": book._timedelta_formats}
    parser = WorkSheetParser(None, sheet._shared_strings, data_only=True, **dates)
    with sheet._get_source() as source:
        for row in (element for _, element in iterparse(source) if element.tag == ROW_TAG):
            number, parser.col_counter = int(float(row.get("r", number + 1))), 0
            cells = map(parser.parse_cell, row if any(map(len, row)) else ())  # Or they hold nothing but a style.
            filled = [ReadOnlyCell(sheet, **cell) for cell in cells if cell["value"] is not None]
            row.clear()
            yield number, {cell.column - 1: _as_shown(cell) for cell in filled}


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
