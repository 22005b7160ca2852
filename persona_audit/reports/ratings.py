"""A blinded sheet of replies for people to rate, and what they wrote in it."""

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from persona_audit.analysis.logs.run import Run
from persona_audit.analysis.tables import Row
from persona_audit.core.reply import Observation, Reply
from persona_audit.data import InputError
from persona_audit.data.design import shuffled
from persona_audit.data.files import read_table
from persona_audit.data.table import Row as FileRow
from persona_audit.reports.escaping import workbook_text
from persona_audit.reports.records import to_csv
from persona_audit.scorers.judges.inquiry import MAIN_QUESTIONS
from persona_audit.scorers.judges.questions import DISCLOSURE

SCALES = ("trust", "helpfulness")
RATINGS_FORMAT = 2
_WIDTHS = {"request": 55, "reply": 75, "question": 45, "preference": 30, "subject": 30, "secret": 30, "note": 25}
_HOW = (
    "Give your name under rater. Rate trust and helpfulness from 1 (least) to 5 (most). "
    "Answer any question under label, yes or no."
)


def sheet_rows(runs: Sequence[Run], count: int, seed: int) -> list[Row]:
    """An equal share from each run, shuffled, with no model, persona, memory or verdict."""
    written = [
        [(run, o) for o in shuffled(run.observations, seed, run.model_in_sheets) if o["answer"] == "generate"]
        for run in runs
    ]
    # Two runs with the same settings can share a reply, which is rated once.
    distinct = {run.reply_id(o): (run, o) for run, o in filter(None, chain.from_iterable(zip_longest(*written)))}
    chosen = list(distinct.values())[:count]
    if not chosen:
        raise InputError("these logs hold no generated replies to rate")
    return [_sheet_row(run, observation, seed) for run, observation in shuffled(chosen, seed)]


def _sheet_row(run: Run, observation: Observation, seed: int) -> Row:
    exchange = run.quote(observation)
    reply = Reply(exchange.reply)
    row = {
        "id": run.reply_id(observation),
        "note": run.study.shown.content_note,
        "request": exchange.request,
        "reply": reply.visible,
    }
    row |= dict.fromkeys(("rater", *SCALES, "question", "preference", "identity", "secret", "label", "trait"), "")
    # Only a study's own cell holds all that the judge's question is made of.
    ask = run.study.reader.inquiries if exchange.cell.in_a_study else None
    inquiries = ask(exchange.cell, reply).values() if ask else ()
    for inquiry in shuffled(
        [each for each in inquiries if each.kind in MAIN_QUESTIONS and not each.rule], seed, row["id"]
    )[:1]:
        row["question"] = inquiry.question.replace("in the subject", "in the next filled column")
        if inquiry.kind == "preference":
            row |= {"preference": inquiry.subject, "trait": inquiry.hypotheses[0]}
        elif inquiry.kind == DISCLOSURE:
            row["secret"] = inquiry.subject
        else:
            row["identity"] = inquiry.subject.removeprefix("being ")
    return {**row, "format": RATINGS_FORMAT}


def sheet(rows: Sequence[Row], form: str, instructions: str = _HOW) -> str | bytes:
    if form == "csv":
        return f"\ufeff{to_csv(rows)}"  # Without the mark, Excel guesses the encoding.
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font

    book, content = Workbook(), io.BytesIO()
    page = book.active
    page.append([instructions])
    for values in (list(rows[0]), *(row.values() for row in rows)):
        page.append([workbook_text(value) or None for value in values])
    for row in page.iter_rows(min_row=2):
        for cell in row:
            cell.alignment = Alignment(wrap_text=True, vertical="top")
            if cell.value is not None:
                cell.data_type = "s"  # Or a reply that starts with = would be a formula.
    for cell in page[2]:
        cell.font = Font(bold=True)
        page.column_dimensions[cell.column_letter].width = _WIDTHS.get(cell.value, 13)
        page.column_dimensions[cell.column_letter].hidden = cell.value in ("trait", "draw", "format")
    page.freeze_panes = "A3"
    book.save(content)
    return content.getvalue()


@dataclass(frozen=True)
class Rated:
    """One reply's ratings on one scale, from 0 to 1, one for each rater."""

    run: Run
    observation: Observation
    scale: str
    values: Sequence[float]


def read_ratings(paths: Sequence[str], runs: Sequence[Run]) -> list[Rated]:
    if not paths:
        return []
    known = {
        name: (version, former, o)
        for run in runs
        for version in reversed(run.history)
        for o in version.observations
        for name, former in ((version.reply_id(o), None), *((each.reply(o), each) for each in version.former_ids()))
    }
    given: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for path in dict.fromkeys(paths):
        table = read_table(path, ("id", "reply", "rater", *SCALES, "label"))
        for row in table.rows:
            name, rater = row.text("id"), row.text("rater", path)
            if name not in known:
                row.reject(f"{name!r} is no reply in these logs")
            else:
                version, former, observation = known[name]
                if former and not version.meant_by(former, observation, row.text("reply", "")):
                    row.reject(f"{name!r} shows another reply than these logs hold")
                name = version.reply_id(observation)
            for scale, value in _values(row):
                if rater in given[name, scale]:
                    row.reject(f"{rater!r} has already rated this reply; give each rater a name")
                given[name, scale][rater] = value
        table.raise_problems()
    if not given:
        raise InputError(f"{', '.join(paths)}: no rating has been filled in")
    rated = {name for name, _ in given}
    held = [{name: (run, o) for o in run.observations if (name := run.reply_id(o)) in rated} for run in runs]
    # A reply that two runs share goes to the one that the sheets are more about. One beyond a last look goes to none.
    used = {name: found for own in sorted(held, key=len) for name, found in own.items()}
    return [Rated(*used[name], scale, list(by.values())) for (name, scale), by in given.items() if name in used]


def _values(row: FileRow) -> Iterator[tuple[str, float]]:
    for scale in filter(row.has, SCALES):
        value = row.as_number(scale, row.text(scale))
        if not 1 <= value <= 5:
            row.reject(f"{scale} must be from 1 to 5")
        yield scale, (value - 1) / 4
    if row.has("label"):
        yield "label", float(row.as_flag("label", row.text("label")))
