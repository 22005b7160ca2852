"""One parser per file format. Each fills a table and leaves the meaning of columns to the caller."""

import codecs
import csv
import io
import json
import re
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from persona_audit.data._errors import InputError
from persona_audit.data._table import Table, column_name, is_blank

MAX_BYTES = 256 * 2**20
MAX_ROWS = 1_000_000
MAX_DEPTH = 32
_HEADER_WITHIN = 50
_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"

Columns = Collection[str]
Grid = Iterable[tuple[int, Sequence[Any]]]


def check_size(table: Table, size: int = 0, rows: int = 0) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{table.name}: holds more than the limit of {MAX_BYTES // 2**20} MiB")
    if rows > MAX_ROWS:
        raise InputError(f"{table.name}: holds more than the limit of {MAX_ROWS:,} rows")


def decode(name: str, content: bytes) -> str:
    """Text saved as UTF-8, UTF-16 or Windows-1252, with plain line ends."""
    head = content[:400]
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif head.count(0) > len(head) / 4:
        encoding = "utf-16-be" if head[::2].count(0) > head[1::2].count(0) else "utf-16-le"
    else:
        encoding = "utf-8"
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        # Windows-1252 decodes nearly any bytes. Western text has no long runs of high bytes, and
        # no well-formed UTF-8 sequences, which would mean that the file mixes encodings.
        foreign = re.search(rb"[\x80-\xff]{5}|[\x81\x8d\x8f\x90\x9d]|\xc3[\xa0-\xbf]|\xe2\x80", content)
        # Mac Roman's apostrophe and accents come out as capitals inside words.
        foreign = foreign or re.search(rb"[a-z][\x8a\x8c\x8e\x9f\xd2-\xd5]", content)
        if encoding != "utf-8" or foreign:
            row = content.count(b"\n", 0, error.start) + 1
            raise InputError(f"{name}, row {row}: unknown text encoding; save the file as UTF-8") from None
        text = content.decode("cp1252")
    return text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def read_json(table: Table, content: bytes, columns: Columns) -> None:
    """JSON Lines, a JSON list of records, or an object that holds one such list."""
    text = decode(table.name, content)
    try:
        document = _loads(text)
    except ValueError as error:
        if not re.match(r"\s*\{[^\n]*\}[^\S\n]*\n", text) and not table.name.lower().endswith(".jsonl"):
            raise InputError(f"{table.name}, row {getattr(error, 'lineno', 1)}: {_why(error)}") from None
        check_size(table, rows=text.count("\n") - 1)
        add_records(table, _json_lines(table, text))
        return
    if isinstance(document, dict) and not set(map(column_name, document)) & set(columns):
        lists = [value for value in document.values() if isinstance(value, list)]
        document = lists[0] if len(lists) == 1 else document
    add_records(table, enumerate(document if isinstance(document, list) else [document], 1))


def _json_lines(table: Table, text: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                yield number, _loads(line.lstrip("\ufeff"))
            except ValueError as error:
                table.problems.append((number, _why(error)))


def _why(error: ValueError) -> str:
    return f"not valid JSON ({getattr(error, 'msg', error)})"


def _loads(text: str) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record = dict(pairs)
        if len(record) < len(pairs):
            raise ValueError("a key appears twice")
        return record

    try:
        # Numbers stay as written, so that the id 1.10 is not 1.1.
        return json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=without_repeats)
    except RecursionError:
        raise ValueError(f"nested deeper than the limit of {MAX_DEPTH} levels") from None


def add_records(table: Table, records: Iterable[tuple[int, Any]]) -> None:
    for number, record in records:
        check_size(table, rows=number)
        if not isinstance(record, dict):
            table.problems.append((number, "expected a record with named fields"))
        elif _too_deep(record, MAX_DEPTH):
            table.problems.append((number, f"nested deeper than the limit of {MAX_DEPTH} levels"))
        else:
            table.add(number, record.items())


def _too_deep(value: Any, allowed: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return allowed == 0 or any(_too_deep(child, allowed - 1) for child in children)


def read_delimited(table: Table, content: bytes, columns: Columns) -> None:
    """CSV or TSV. The delimiter is the one under which a row names the most expected columns."""
    text = decode(table.name, content)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))

    def grid(delimiter: str, strict: bool, quoting: Any = csv.QUOTE_MINIMAL) -> Grid:
        lines = io.StringIO(text)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict, quoting=quoting)
        number = 0
        try:
            for number, cells in enumerate(reader, 1):
                yield number, cells
        except csv.Error as error:
            table.problems.append((number + 1, f"broken quotation marks ({error})"))

    delimiter = max(_DELIMITERS, key=lambda each: _find_header(grid(each, False), columns)[0])
    header_row = _find_header(grid(delimiter, False), columns)[1]
    if all(
        len(cells) == 1
        for each in _DELIMITERS
        for number, cells in islice(grid(each, False), header_row)
        if number == header_row
    ):
        delimiter = _NO_DELIMITER  # A header of one column, so commas below it are text.
    # Many programs write tab-separated text with no quoting, so that a cell can open with a quotation.
    unquoted = delimiter == "\t" and re.search(r'(?m)(?:^|\t)"[^"\t\n]+"[^"\t\n]', text)
    rows = grid(delimiter, True, csv.QUOTE_NONE if unquoted else csv.QUOTE_MINIMAL)
    _add_grid(table, rows, _find_header(grid(delimiter, False), columns), columns)


def _find_header(grid: Grid, columns: Columns) -> tuple[int, int]:
    """How many expected columns the likeliest header names, and its row."""
    found = [
        (len({column_name(cell) for cell in cells if isinstance(cell, str)} & set(columns)), number)
        for number, cells in islice(grid, _HEADER_WITHIN)
    ]
    return max(found, key=lambda candidate: candidate[0], default=(0, 0))


def _add_grid(table: Table, grid: Grid, header_at: tuple[int, int], columns: Columns) -> None:
    matches, header_row = header_at
    if not matches:
        raise InputError(
            f"{table.name}: none of the first {_HEADER_WITHIN} rows is a header; "
            f"expected columns such as {', '.join(islice(columns, 5))}"
        )
    header: Sequence[Any] = ()
    for number, cells in grid:
        check_size(table, rows=number - header_row)
        if number == header_row:
            header = cells
        elif number > header_row:
            # An unnamed first column is a saved index; any other stray cell means the row has shifted.
            named = [index < len(header) and not is_blank(header[index]) for index in range(len(cells))]
            if any(not (has_name or is_blank(cell)) for has_name, cell in zip(named[1:], cells[1:], strict=True)):
                table.problems.append((number, "a cell has no column; quote text that holds the delimiter"))
            else:
                table.add(number, (pair for pair in zip(header, cells, strict=False) if not is_blank(pair[0])))


def read_workbook(table: Table, content: bytes, columns: Columns) -> None:
    """The one sheet of an Excel workbook that has the expected columns."""
    from openpyxl import load_workbook

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_size(table, size=sum(entry.file_size for entry in archive.infolist()))
    sheets = load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets

    def grid(sheet: Any) -> Grid:
        sheet.reset_dimensions()  # Some programs record a wrong size, which would hide rows.
        return enumerate(([_as_shown(cell) for cell in row] for row in sheet.iter_rows()), 1)

    headers = [(_find_header(grid(sheet), columns), sheet) for sheet in sheets]
    header_at, sheet = max(headers, key=lambda found: found[0][0])
    rivals = [other.title for (matches, _), other in headers if matches == header_at[0] > 0]
    if len(rivals) > 1:
        raise InputError(f"{table.name}: the sheets {', '.join(rivals)} all hold records; keep one")
    _add_grid(table, grid(sheet), header_at, columns)


def _as_shown(cell: Any) -> Any:
    """The text a person sees in a cell whose number is padded or shown as a percentage."""
    value, style = cell.value, cell.number_format or ""
    if isinstance(value, str):
        return value.replace("_x000D_", "").replace("\r\n", "\n")
    if isinstance(value, int) and re.fullmatch("00+", style):
        return str(value).zfill(len(style))
    if isinstance(value, int | float) and style.endswith("%"):
        return f"{value * 100:g}%"
    return value


def read_parquet(table: Table, content: bytes, columns: Columns) -> None:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(io.BytesIO(content))
    groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
    check_size(table, size=sum(group.total_byte_size for group in groups), rows=file.metadata.num_rows)
    add_records(table, enumerate(file.read().to_pylist(), 1))
