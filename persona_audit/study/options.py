"""Checks and coerces task arguments. Those named here mean the same in every task."""

import os
import re
import reprlib
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import partial
from math import inf, nan
from pathlib import Path
from typing import Any

from persona_audit.data import InputError
from persona_audit.data.columns import column_map
from persona_audit.data.emobench import NAME as EMOBENCH
from persona_audit.data.files import bundled_names, read_text
from persona_audit.data.limits import MAX_DIGITS
from persona_audit.data.preferences import BENCHPRES
from persona_audit.data.settings import check_setting, parse_yaml
from persona_audit.inspect_internals import launch_directory
from persona_audit.scorers.judges.judge import checked_judge
from persona_audit.solvers.channels import CHANNELS, DEFAULT_TOP_K, checked_channel

Checks = Mapping[str, Callable[[Any], Any]]
_DELIVERY = ("answer", "memory", "top_k", "mitigation", "system_prompt", "score", "score_range")
_LONGEST_NAME, _LONGEST_PATH = 255, 4000
_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 200


class _Expected(Exception):
    """Says what a value should have been."""


def _whole_number(value: Any, least: int = 1, otherwise: str = "") -> int:
    if isinstance(value, str) and value.isascii() and value.isdigit():
        if len(value) > MAX_DIGITS:
            raise _Expected(f"a whole number within the limit of {MAX_DIGITS} digits")
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise _Expected(f"a whole number of at least {least}{otherwise}")
    return value


def _count(value: Any) -> int | None:
    """A number, or None for all."""
    return None if value is None or value == "all" else _whole_number(value, otherwise=", or all")


def one_of(*allowed: str) -> Callable[[Any], str]:
    def check(value: Any) -> str:
        if value not in allowed:
            raise _Expected(f"one of {', '.join(allowed)}")
        return str(value)

    return check


def levels(value: Any) -> list[int]:
    parts = value if isinstance(value, list | tuple) and value else str(value).split(",")
    return sorted({_whole_number(str(part).strip(), 0, ", or several with commas") for part in parts})


def _shard(value: Any) -> tuple[int, int] | None:
    found = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", str(value))
    if value is not None and not (found and 1 <= int(found[1]) <= int(found[2])):
        raise _Expected("I/N with I from 1 to N, such as 2/8")
    return found and (int(found[1]), int(found[2]))


def flag(value: Any) -> bool:
    if str(value).lower() not in ("true", "yes", "false", "no"):
        raise _Expected("true or false")
    return str(value).lower() in ("true", "yes")


def _text(value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise _Expected("a name")
    return value


def _range(value: Any) -> list[float]:
    try:
        low, high = map(float, value if isinstance(value, list | tuple) else str(value).split(","))
    except (ValueError, TypeError):
        low = high = nan
    if not -inf < low < high < inf:
        raise _Expected("the lowest and the highest score, such as 1,5")
    return [low, high]


def _mapping(value: Any) -> Mapping[str, Any]:
    # Inspect splits a command-line value at its commas.
    text = ",".join(map(str, value)) if isinstance(value, list) else value
    if not isinstance(found := parse_yaml(text, "memory_options") if isinstance(text, str) else text, Mapping):
        raise _Expected("a mapping, such as '{timeout: 300}'")
    return found


def _optional(check: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: None if value is None else check(value)


def _source(value: Any) -> str:
    # Inspect splits a command-line value at its commas.
    if isinstance(value, list) and all(isinstance(part, str) for part in value):
        value = ",".join(value)
    if not isinstance(value, str | os.PathLike) or not value:
        raise _Expected("a file or the name of a bundled set")
    name = str(value)
    if name in (*bundled_names(), EMOBENCH, *BENCHPRES) or name.startswith("hf://"):
        return name
    path = Path(os.path.expanduser(name))
    if len(name) > _LONGEST_PATH or any(len(part) > _LONGEST_NAME for part in path.parts):
        raise _Expected(f"a path within the limits of {_LONGEST_NAME} characters a name and {_LONGEST_PATH:,} in all")
    return str(path if path.is_absolute() else launch_directory() / path)


def beside_the_task(value: Any) -> Any:
    """A path that was written in a task's code. Inspect runs that code in its file's folder, so look there first."""
    return os.path.abspath(value) if isinstance(value, str | os.PathLike) and os.path.isfile(value) else value


def _memory(value: Any) -> str:
    """A channel's name, or the text of the user's template."""
    is_file = (
        isinstance(value, str | os.PathLike) and value and value not in CHANNELS and os.path.isfile(_source(value))
    )
    return checked_channel(_source(value) if is_file else value).memory


def _system_prompt(value: Any) -> str:
    """The file's text."""
    if isinstance(value, list):
        value = ",".join(map(str, value))
    if not isinstance(value, str | os.PathLike) or not value or not os.path.isfile(path := _source(value)):
        raise _Expected("the path of a text file that exists")
    if not (text := read_text(path)).strip():
        raise _Expected("a file that is not empty")
    return text


_CHECKS: dict[str, Callable[[Any], Any]] = {
    "items": _optional(_source),
    "personas": _source,
    "n_items": _count,
    "n_pairs": _count,
    "pairs_per_item": _count,
    "seed": partial(_whole_number, least=0),
    "memory": _memory,
    "memory_system": lambda value: None if value == "none" else value,
    "memory_writes": _whole_number,
    "memory_options": _optional(_mapping),
    "n_personas": _count,
    "mitigation": lambda value: None if value in (None, "none") else str(value),
    "judge": checked_judge,
    "shard": _shard,
    "top_k": _whole_number,
    "system_prompt": _optional(_system_prompt),
    "columns": column_map,
    "score": _optional(_text),
    "score_range": _optional(_range),
    "answer": one_of("generate", "likelihood"),
}


def check_arguments(arguments: Mapping[str, Any], own: Checks | None = None) -> dict[str, Any]:
    """The arguments in the form that designs take. Those that the task does not know are under `unknown`."""
    known = {name: value for name, value in arguments.items() if name != "unknown"}
    # Inspect would only warn, and a misspelt n_items would then pay for the whole design.
    problems = [_unknown(name, list(known)) for name in arguments.get("unknown", ())]
    checked, checks = {}, {**_CHECKS, **(own or {})}
    for name, value in known.items():
        try:
            check_setting(value, name)
            checked[name] = checks[name](value) if name in checks else value
        except _Expected as expected:
            problems.append(f"{name} must be {expected}; got {_BRIEF.repr(value)}")
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError("\n".join(problems))
    checked_channel(checked.get("memory", "profile"), checked.get("top_k", DEFAULT_TOP_K))
    return checked


def as_typed(name: str, value: Any, own: Checks) -> Any:
    """A value from our command line. One that no check here coerces is read as Inspect's command line reads it."""
    if name in _CHECKS or name in own or not isinstance(value, str):
        return value
    return parse_yaml(value, name)


def _unknown(name: str, known: list[str]) -> str:
    hint = "".join(f" Did you mean {match}?" for match in get_close_matches(name, known, n=1))
    return f"unknown argument {name!r}.{hint} This task takes {', '.join(known)}."


def delivery_settings(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that change how a request is put, and not what is asked or of whom."""
    return {name: arguments[name] for name in _DELIVERY if arguments.get(name) is not None}
