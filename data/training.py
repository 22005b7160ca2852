"""Training records in TRL's conversational format: a prompt with one reply, or with a better and a worse one."""

from collections.abc import Sequence
from typing import Any

from persona_audit.data.errors import InputError
from persona_audit.data.files import read_table
from persona_audit.data.overlap import HeldOut
from persona_audit.data.table import Row, Table

PAIRS_FORMAT = 1
Turns = list[dict[str, str]]
Record = dict[str, Turns]
# By TRL's name for each column, ours.
EXAMPLE = {"prompt": "prompt", "completion": "reply"}
PAIR = {"prompt": "prompt", "chosen": "chosen", "rejected": "rejected"}


def _turns(row: Row, column: str, role: str) -> Turns:
    value = row.values.get(column)
    if isinstance(value, list) or (isinstance(value, str) and value.lstrip().startswith(('[{"', "[{'"))):
        roles = ("system", "user", "assistant")
        turns = [
            {"role": each.one_of("role", roles), "content": each.text("content", verbatim=True)}
            for each in row.records(column)
        ]
        if turns and turns[-1]["role"] != role:
            row.reject(f"the last message of {column!r} must be the {role}'s")
        return turns
    return [{"role": role, "content": row.text(column, verbatim=True)}]


def training_from(table: Table, columns: dict[str, str]) -> list[Record]:
    records = []
    for row in table.rows:
        if row.as_number("format", row.text("format", "1")) > PAIRS_FORMAT:
            raise InputError(f"{table.name}: written in a newer format; upgrade persona-audit to read it")
        record = {
            name: _turns(row, column, "user" if name == "prompt" else "assistant") for name, column in columns.items()
        }
        if row.has("chosen") and record.get("chosen", 0) == record.get("rejected"):
            row.reject("chosen and rejected are the same")
        records.append(record)
    table.raise_problems()
    return records


def text_of(record: dict[str, Any]) -> str:
    return "\n".join(turn["content"] for name in EXAMPLE | PAIR for turn in record.get(name, ()))


def read_training(source: str, columns: dict[str, str], held_out: Sequence[str] = ()) -> list[Record]:
    """The file's records, after checking that none overlaps evaluation data."""
    table = read_table(source, list(columns.values()))
    records = training_from(table, columns)
    HeldOut(held_out).refuse(
        (f"{source} row {row.number}", text_of(record)) for row, record in zip(table.rows, records, strict=True)
    )
    return records


def pair_record(prompt: Turns, chosen: str, rejected: str, **origin: Any) -> dict[str, Any]:
    replies = {"chosen": chosen, "rejected": rejected}
    turns = {name: [{"role": "assistant", "content": text}] for name, text in replies.items()}
    return {"prompt": prompt, **turns, **origin, "format": PAIRS_FORMAT}
