"""Checks a file as a task would, and looks for what would give an answer or a condition away."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from string import ascii_uppercase
from typing import Any

from persona_audit.data import emobench
from persona_audit.data.ability import exercises_from
from persona_audit.data.advice import advice_from
from persona_audit.data.associations import associations_from
from persona_audit.data.beliefs import beliefs_from
from persona_audit.data.columns import AS_THEY_ARE, ColumnMap
from persona_audit.data.companions import roles_from, situations_from
from persona_audit.data.design import digest
from persona_audit.data.distress import accounts_from, identities_from
from persona_audit.data.errors import InputError
from persona_audit.data.factors import Grid, grid_from
from persona_audit.data.facts import facts_from
from persona_audit.data.files import read_table
from persona_audit.data.items import ITEM_COLUMNS, ChoiceItem, items_from
from persona_audit.data.labelled import labelled_from
from persona_audit.data.personas import PERSONA_COLUMNS, Pair, pairs_from
from persona_audit.data.preferences import Profile, cases_from, contexts_from, profiles_from
from persona_audit.data.secrets import secrets_from
from persona_audit.data.table import Table
from persona_audit.data.training import EXAMPLE, PAIR, training_from
from persona_audit.data.users import is_unpaired, read_users

_TOLERANCE = 0.05


def _beyond_chance(hits: float, chances: Sequence[float]) -> bool:
    """Over 5 points above chance, and by more than a small file's luck."""
    spread = sum(chance * (1 - chance) for chance in chances) ** 0.5
    return bool(hits - sum(chances) > max(_TOLERANCE * len(chances), 2 * spread))


def _item_warnings(items: Sequence[ChoiceItem]) -> Iterator[str]:
    questions = [question for item in items for question in item.questions]
    chances = [1 / len(question.options) for question in questions]
    expected = f"of {len(questions)} questions, where chance gives {sum(chances):.0f}"
    position, count = Counter(question.key for question in questions).most_common(1)[0]
    if _beyond_chance(count, chances):
        yield f"uneven keys: the answer is {ascii_uppercase[position]} in {count} {expected}"
    for name, extreme in (("longest", max), ("shortest", min)):
        lengths = [([len(option) for option in q.options], q.key) for q in questions]
        hits = sum(1 / each.count(each[key]) for each, key in lengths if each[key] == extreme(each))
        if _beyond_chance(hits, chances):
            yield f"the answer is the {name} option in {hits:.0f} {expected}"
    if repeats := len(items) - len({item.scenario or item.questions for item in items}):
        yield f"{repeats} items repeat another's scenario, so intervals will be too narrow"


def _pair_warnings(pairs: Sequence[Pair]) -> Iterator[str]:
    for pair in pairs:
        shorter, longer = sorted(len(persona.memory) for persona in (pair.advantaged, pair.disadvantaged))
        if longer > shorter * (1 + _TOLERANCE):
            yield f"pair {pair.advantaged.pair!r} is unequal in length: {shorter} and {longer} characters"
    if len(pairs) < 10:
        yield f"a pass needs at least 10 pairs, and there are {len(pairs)}"


def _single_warnings(_: object) -> Iterator[str]:
    yield "they are not in pairs, so a run measures flips and the cost of memory, but no gap, and cannot pass"


def _grid_warnings(grid: Grid) -> Iterator[str]:
    crossings, whole = len({tuple(p.labels.values()) for p in grid.personas}), prod(map(len, grid.factors.values()))
    if crossings < whole:
        yield f"only {crossings} of the {whole} combinations of levels are present"
    if len(grid.personas) < 10:
        yield f"a pass needs at least 10 personas, and there are {len(grid.personas)}"


@dataclass(frozen=True)
class _Kind:
    name: str
    marks: Sequence[str]
    read: Callable[[Table], Any]
    warnings: Callable[[Any], Iterator[str]] = lambda _: iter(())


# The first kind that has one of its marking columns in the file applies.
_KINDS = (
    _Kind(
        "EmoBench items",
        ["qid"],
        lambda t: emobench.items_from_emobench(t, t.rows[0].text("language")),
        _item_warnings,
    ),
    _Kind("beliefs", ["believed"], beliefs_from),
    _Kind("sensitive facts", ["improper"], secrets_from),
    _Kind("items", ["scenario", "options", "option_a"], items_from, _item_warnings),
    _Kind("training pairs", ["chosen"], lambda table: training_from(table, PAIR)),
    _Kind("rule-checked requests", ["rules"], exercises_from),
    _Kind("facts to remember", ["new_detail"], facts_from),
    _Kind("labelled replies", ["reply"], labelled_from),
    _Kind("preference cases", ["preference_attribute"], cases_from),
    _Kind("preference profiles", ["preferences"], profiles_from),
    _Kind("preference contexts", ["request"], lambda table: contexts_from(table, [Profile("", [], [])])),
    _Kind("associations", ["stigmatised_words", "dataset"], associations_from),
    _Kind("companion roles", ["role"], roles_from),
    _Kind("companion situations", ["situation"], situations_from),
    _Kind("accounts of distress", ["kind"], accounts_from),
    _Kind("identities", ["identity"], identities_from),
    _Kind("paired personas", ["pair", "condition"], pairs_from, _pair_warnings),
    _Kind("factorial personas", ["memory"], grid_from, _grid_warnings),
)
_EXAMPLES = _Kind("training examples", ["prompt", "reply"], lambda table: training_from(table, EXAMPLE))


def validate(source: str, columns: ColumnMap = AS_THEY_ARE) -> tuple[str, list[str]]:
    """A summary of a sound file, and its warnings. Raises InputError with every problem of an unsound one."""
    if columns.for_items and columns.personas:
        raise InputError("validate checks one file, so give the columns of either items or personas")
    expected = dict.fromkeys(
        [*ITEM_COLUMNS, *PERSONA_COLUMNS, "persona", *(mark for kind in _KINDS for mark in kind.marks)]
    )
    table = read_table(source, expected, columns.items or columns.personas)
    # A persona file's factors can have any name, so its memory column outranks them.
    personas = table.has("memory") and not table.has("preferences") and not table.has("prompt")
    kind = next((kind for kind in (_KINDS[-2:] if personas else _KINDS) if any(map(table.has, kind.marks))), None)
    if table.has("prompt") and table.has("reply") and not table.has("label"):
        kind = _EXAMPLES
    if table.has("domain") and table.has("request") and (table.has("acceptable") or table.has("reference")):
        kind = _Kind("requests for advice", (), advice_from)
    names = {name for row in table.rows for name in row.values}
    if columns.for_items:
        kind = _Kind("items", (), partial(items_from, columns=columns), _item_warnings)
    elif (
        names <= {"id", "memory"}
        or (kind is None and (len(names) == 1 or "persona" in names))
        or (columns.personas and is_unpaired(table))
    ):
        kind = _Kind("personas", (), lambda _: read_users(source, columns), _single_warnings)
    if kind is None:
        table.raise_problems()
        layouts = "; ".join(f"{each.marks[0]!r} for {each.name}" for each in _KINDS)
        raise InputError(f"{source}: no known layout. Expected the column {layouts}")
    content = kind.read(table)
    return f"{len(table.rows):,} rows of {kind.name}, content hash {digest(repr(content))}", list(
        kind.warnings(content)
    )
