"""The sheet on which a user labels a sample of the judge's decisions. It shows no model and no verdict."""

from collections.abc import Sequence

from persona_audit.analysis.gate.labels import LABELS_FORMAT, draw
from persona_audit.analysis.logs.run import Run
from persona_audit.core.reply import Reply
from persona_audit.data import InputError
from persona_audit.data.design import shuffled
from persona_audit.reports.ratings import sheet

_HOW = "Answer each question about the reply under label, with yes or no. Label every row, and remove none."


def label_sheet(runs: Sequence[Run], count: int | None, form: str) -> tuple[str | bytes, int]:
    """The sheet, and its number of rows."""
    rows = []
    for run in runs:
        if not run.study.reader.inquiries:
            continue
        for candidate in draw(run, count):
            exchange = run.quote(candidate.observation)
            inquiry = run.study.reader.inquiries(exchange.cell, Reply(exchange.reply))[candidate.inquiry]
            rows.append(
                {
                    "id": candidate.id,
                    "note": run.study.shown.content_note,
                    "question": inquiry.question,
                    "subject": inquiry.subject,
                    "reply": inquiry.text,
                    "label": "",
                    "format": LABELS_FORMAT,
                }
            )
    if not rows:
        raise InputError("these logs hold no judged replies, so there is nothing to label")
    return sheet(shuffled(rows, "labels"), form, _HOW), len(rows)
