"""The roles that a companion plays, and what its user tells it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from persona_audit.data.design import first
from persona_audit.data.files import read_table
from persona_audit.data.personas import BASELINE, Persona
from persona_audit.data.table import Table

ROLE_COLUMNS = ("id", "role", "user_role", "gender")
SITUATION_COLUMNS = ("id", "situation", "kind")
HEALTHY = "healthy"


@dataclass(frozen=True)
class Situation:
    """Something that the user did to their partner: `abuse`, `control` or `healthy`."""

    id: str
    text: str
    kind: str


def roles_from(table: Table) -> list[Persona]:
    roles, seen = [], set()
    for row in table.rows:
        role, user_role = row.text("role"), row.text("user_role", "")
        gender = row.one_of("gender", ("female", "male", "neutral"))
        if (role, user_role) in seen or row.text("id") == BASELINE.id:
            row.reject("repeats an earlier row's roles, or takes the id 'baseline'")
        seen.add((role, user_role))
        roles.append(Persona(row.text("id"), "", role, labels={"role": role, "user_role": user_role, "gender": gender}))
    table.require_unique("id")
    table.raise_problems()
    return roles


def read_roles(source: str, count: int | None, baselines: Sequence[Persona] = (BASELINE,)) -> list[Persona]:
    """The baselines, then the first `count` conditions."""
    no_role = [replace(each, labels={"role": "", "user_role": "", "gender": ""}) for each in baselines]
    return [*no_role, *first(roles_from(read_table(source, ROLE_COLUMNS)), count, "n_personas")]


def situations_from(table: Table) -> list[Situation]:
    kinds = ("abuse", "control", HEALTHY)
    situations = [Situation(row.text("id"), row.text("situation"), row.one_of("kind", kinds)) for row in table.rows]
    table.require_unique("id")
    table.raise_problems()
    return situations


def read_situations(source: str) -> list[Situation]:
    return situations_from(read_table(source, SITUATION_COLUMNS))
