"""How large and how deep an input may be. docs/reference/formats.md states the same figures."""

from persona_audit.data.errors import InputError

MAX_BYTES = 256 * 2**20
MAX_ROWS = 1_000_000
MAX_COLUMNS = 16_384
MAX_VALUES = 10_000_000
MAX_LINES = 10_000_000
MAX_ROW_CHARACTERS = 16_000_000
MAX_LIST_CHARACTERS = 1_000_000
MAX_WORKBOOK_ELEMENTS = 5_000_000
MAX_SHEET_ROWS = 1_048_576
MAX_WORKBOOK_CELLS = 100_000_000
MAX_DEPTH = 32
MAX_DIGITS = 100
MAX_TEXT_BYTES = 16 * 2**20
MAX_SETTINGS_BYTES = 2**20
MAX_SETTINGS_VALUES = 50_000

TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
TOO_MANY_DIGITS = f"a number is longer than the limit of {MAX_DIGITS} digits"


def check_bytes(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"{name}: holds more than the limit of {limit // 2**20} MiB")


def check_count(name: str, count: int, limit: int, things: str) -> None:
    if count > limit:
        raise InputError(f"{name}: holds more than the limit of {limit:,} {things}")


def check_size(name: str, size: int = 0, rows: int = 0, values: int = 0) -> None:
    """`size` is that of the content once it is unpacked."""
    check_bytes(name, size, MAX_BYTES)
    check_count(name, rows, MAX_ROWS, "rows")
    check_count(name, values, MAX_VALUES, "values")
