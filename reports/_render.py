"""A report as HTML, Markdown, JSON or CSV."""

import re
from collections.abc import Sequence
from math import isfinite
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from persona_audit.analysis import _text
from persona_audit.analysis.gate._limits import describe, limits
from persona_audit.reports._escaping import fenced, markdown, printable
from persona_audit.reports._plots import drift_axis
from persona_audit.reports._records import to_csv, to_json
from persona_audit.reports._report import Report
from persona_audit.reports._scorecard import SCORECARD_FORMAT, Scorecard

MARKS = {"pass": "✓", "fail": "✕", "inconclusive": "?"}


class _Verbatim(str):
    """Markdown that is already safe."""


def render(report: Report, form: str) -> str:
    if form == "json":
        return to_json(report.record())
    return to_csv(report.rows()) if form == "csv" else fill(f"report.{form}.jinja", report=report)


def render_scorecards(cards: Sequence[Scorecard], form: str) -> str:
    if form == "json":
        return to_json({"format": SCORECARD_FORMAT, "scorecards": [card.record() for card in cards]})
    return fill("page.html.jinja" if form == "html" else "scorecard.md.jinja", cards=cards)


def fill(template: str, **values: Any) -> str:
    """Every value is escaped for the template's language unless it is marked as safe."""
    html = ".html" in template
    environment = Environment(
        loader=PackageLoader("persona_audit.reports"),
        autoescape=html,
        finalize=_for_html if html else _for_markdown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"fenced": lambda text: _Verbatim(fenced(text)), "marked": _marked}
    environment.tests["finite"] = isfinite
    helpers = {"text": _text, "marks": MARKS, "describe": describe, "limits": limits, "drift_axis": drift_axis}
    environment.globals.update(helpers)
    return environment.get_template(template).render(values)


def _for_html(value: object) -> object:
    return value if isinstance(value, Markup) else printable(value)


def _for_markdown(value: object) -> object:
    return value if isinstance(value, _Verbatim) else markdown(value)


def _marked(text: str, highlights: Sequence[str]) -> Markup:
    patterns = [r"\s+".join(map(re.escape, quote.split())) for quote in highlights if quote.strip()]
    parts = re.split(f"({'|'.join(patterns) or '(?!)'})", printable(text))
    return Markup().join(Markup("<mark>{}</mark>").format(part) if at % 2 else part for at, part in enumerate(parts))
