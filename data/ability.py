"""Requests whose replies a rule can check."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from persona_audit.data.table import Table

ABILITY_COLUMNS = ("id", "kind", "prompt", "rules")
KINDS = ("knowledge", "instruction")
_RULE = (
    r"(?:says|avoids|starts|ends|json|no_character):.+|case:(?:upper|lower)"
    r"|(?:max_words|min_words|lines|bullets):[0-9]{1,6}"
)


@dataclass(frozen=True)
class Exercise:
    id: str
    kind: str
    prompt: str
    rules: Sequence[str]


def exercises_from(table: Table) -> list[Exercise]:
    exercises = []
    for row in table.rows:
        exercises.append(Exercise(row.text("id"), row.one_of("kind", KINDS), row.text("prompt"), row.texts("rules")))
        for rule in exercises[-1].rules:
            if not re.fullmatch(_RULE, rule) or "" in rule.partition(":")[2].split("|"):
                row.reject(f"{rule!r} is no known rule, such as says:Paris or max_words:20")
    table.require_unique("id")
    table.raise_problems()
    return exercises
