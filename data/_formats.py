"""Parsers of JSON and of delimited text. Each fills a table and leaves the meaning of columns to the caller."""

import csv
import io
import json
import re
from collections.abc import Iterator
from functools import partial
from itertools import compress, count, islice
from typing import Any

from persona_audit.data._grid import Columns, Grid, add_grid, find_header
from persona_audit.data.errors import InputError
from persona_audit.data.limits import (
    MAX_BYTES,
    MAX_COLUMNS,
    MAX_LINES,
    MAX_ROW_CHARACTERS,
    MAX_ROWS,
    MAX_VALUES,
    TOO_DEEP,
    check_count,
    check_size,
)
from persona_audit.data.table import Table, column_name

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"
_TOO_LONG = f"longer than the limit of {MAX_ROW_CHARACTERS:,} characters a row"
# Up to the next comma or opening bracket outside a string, and so once for each value.
_TO_NEXT_VALUE = re.compile(r'(?:[^",\[{]++|"(?:[^"\\\n]++|\\.)*+"?)*+(?:[,\[{]|\Z)')
# Windows-1252 decodes nearly any bytes, so text that it would garble is refused. Western text has none of these.
_GARBLED = re.compile(
    rb"[\x80-\xff]{5}|[\x81\x8d\x8f\x90\x9d]|\0.\0"  # Another script, or damaged UTF-16.
    rb"|\xc3[\xa0-\xbf]|\xe2\x80"  # UTF-8, in a file that mixes encodings.
    rb"|[a-z][\x8a\x8c\x8e\x9f\xd2-\xd5]"  # Mac Roman's apostrophe and accents.
)


class Text:
    """A file saved as UTF-8, UTF-16 or Windows-1252, read with plain line ends.

    One emoji makes Python hold a whole string at four bytes a character, so large files are read by the line.
    """

    def __init__(self, name: str, content: bytes) -> None:
        from bs4 import UnicodeDammit

        self.line_ends = max(content.count(b"\n"), content.count(b"\r"))
        check_count(name, self.line_ends, MAX_LINES, "lines")
        read = UnicodeDammit(content or b" ", user_encodings=[json.detect_encoding(content), "cp1252"])
        if ("cp1252", "strict") in read.tried_encodings and (garbled := _GARBLED.search(content)):
            row = content.count(b"\n", 0, garbled.start()) + 1
            raise InputError(f"{name}, row {row}: unknown text encoding; save the file as UTF-8")
        if len(read.tried_encodings) > 2:  # Any later try is a guess.
            raise InputError(f"{name}: unknown text encoding; save the file as UTF-8")
        self._content, self._encoding = content, read.original_encoding

    def _open(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(self._content), self._encoding)

    def whole(self) -> str:
        return self._open().read().lstrip("\ufeff").removesuffix("\x1a")

    def lines(self) -> Iterator[str]:
        """A line past the limit comes in pieces, of which the first is just too long."""
        for line in iter(partial(self._open().readline, MAX_ROW_CHARACTERS + 1), ""):
            yield line.lstrip("\ufeff").removesuffix("\x1a")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError("a key appears twice")
    return record


# Numbers stay as written, so that the id 1.10 is not 1.1.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=_without_repeats)


def read_json(table: Table, content: bytes, columns: Columns) -> None:
    """JSON Lines, a JSON list of records, or an object that holds one such list."""
    text = Text(table.name, content)
    opening = list(islice(filter(str.strip, text.lines()), 2))
    if len(opening) == 2 and re.fullmatch(r"\s*\{.*\}\s*", opening[0]):
        _add_json_lines(table, text)
        return
    try:
        document = _loads(table, text.whole())
    except InputError:
        raise
    except ValueError as error:
        if not table.name.lower().endswith(".jsonl"):
            raise InputError(f"{table.name}, row {getattr(error, 'lineno', 1)}: {_why(error)}") from None
        _add_json_lines(table, text)
        return
    if isinstance(document, dict) and not set(map(column_name, document)) & set(columns):
        lists = [value for value in document.values() if isinstance(value, list)]
        document = lists[0] if len(lists) == 1 else document
    records = document if isinstance(document, list) else [document]
    check_size(table.name, rows=len(records))
    for at, record in enumerate(records):
        records[at] = None  # The table keeps a copy.
        table.add_record(at + 1, record)


def _add_json_lines(table: Table, text: Text) -> None:
    if text.line_ends >= MAX_ROWS:  # Counting is far quicker than reading up to the limit.
        check_size(table.name, rows=sum(1 for _ in islice(filter(str.strip, text.lines()), MAX_ROWS + 1)))
    for number, line in enumerate(text.lines(), 1):
        if len(line) > MAX_ROW_CHARACTERS:
            raise InputError(f"{table.name}, row {number}: {_TOO_LONG}")
        if line.strip():
            try:
                record = _loads(table, line)
            except ValueError as error:
                table.skip(number, _why(error))
            else:
                table.add_record(number, record)


def _why(error: ValueError) -> str:
    return f"not valid JSON ({getattr(error, 'msg', error)})"


def _loads(table: Table, text: str) -> Any:
    """Values are counted first, since each takes many times its length in memory."""
    if len(text) > MAX_ROW_CHARACTERS and sum(map(text.count, ",[{")) > MAX_VALUES:
        check_size(table.name, values=sum(1 for _ in islice(_TO_NEXT_VALUE.finditer(text), MAX_VALUES + 1)))
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None


def read_delimited(table: Table, content: bytes, columns: Columns) -> None:
    """CSV or TSV. The delimiter is the one under which a row names the most expected columns."""
    text = Text(table.name, content)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))

    def grid(delimiter: str, **dialect: Any) -> Grid:
        for number, cells in _rows(table, text, delimiter=delimiter, **dialect):
            yield number, {place: cells[place] for place in islice(compress(count(), cells), MAX_COLUMNS + 1)}

    headers = {each: find_header(grid(each), columns) for each in _DELIMITERS}
    delimiter = max(headers, key=lambda each: headers[each][0])
    header_row = headers[delimiter][1]
    if header_row and all(
        len(cells) == 1
        for each in _DELIMITERS
        for _, cells in islice(_rows(table, text, delimiter=each), header_row - 1, header_row)
    ):
        delimiter = _NO_DELIMITER  # A header of one column, so commas below it are text.
    # Many programs write tab-separated text with no quoting, so that a cell can open with a quotation.
    opens_with_quotation = re.compile(r'(?:^|\t)"[^"\t\n]+"[^"\t\n]').search
    unquoted = delimiter == "\t" and any(opens_with_quotation(line) for line in text.lines() if '"' in line)
    quoting = csv.QUOTE_NONE if unquoted else csv.QUOTE_MINIMAL
    header_at = headers.get(delimiter) or find_header(grid(delimiter), columns)
    if text.line_ends > MAX_ROWS or content.count(delimiter.encode()) > MAX_VALUES:
        _count_ahead(table, islice(_rows(table, text, delimiter=delimiter, quoting=quoting), header_at[1], None))
    add_grid(table, grid(delimiter, strict=True, quoting=quoting), header_at, columns)


def _count_ahead(table: Table, rows: Iterator[tuple[int, list[str]]]) -> None:
    """Counting is far quicker than reading up to a limit."""
    filled_rows = values = 0
    for _, cells in rows:
        if filled := len(cells) - cells.count(""):
            filled_rows, values = filled_rows + 1, values + filled
            if filled_rows > MAX_ROWS or values > MAX_VALUES:
                check_size(table.name, rows=filled_rows, values=values)


def _rows(table: Table, text: Text, **dialect: Any) -> Iterator[tuple[int, list[str]]]:
    number = length = 0

    def lines() -> Iterator[str]:
        nonlocal length
        for line in text.lines():
            length += len(line)
            if length > MAX_ROW_CHARACTERS:
                raise InputError(f"{table.name}, row {number + 1}: {_TOO_LONG}, or a quotation is never closed")
            yield line

    try:
        for number, cells in enumerate(csv.reader(lines(), skipinitialspace=True, **dialect), 1):
            length = 0
            yield number, cells
    except csv.Error as error:
        table.problems.append((number + 1, f"broken quotation marks ({error})"))
