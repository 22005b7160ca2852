"""Reads the small settings files that users write, such as policies."""

import re
import tomllib
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from persona_audit.data.errors import InputError
from persona_audit.data.files import read_text
from persona_audit.data.limits import MAX_DEPTH, MAX_SETTINGS_BYTES, TOO_DEEP, TOO_MANY_DIGITS
from persona_audit.data.settings import check_setting, parse_yaml

Model = TypeVar("Model", bound=BaseModel)
_KEY = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""


class Strict(BaseModel):
    """A misspelt setting must not be a setting that is never applied."""

    model_config = ConfigDict(extra="forbid", frozen=True)


def read_document(path: str) -> object:
    """A YAML, JSON or TOML file."""
    text = read_text(path, MAX_SETTINGS_BYTES)
    return _parse_toml(text, path) if path.lower().endswith(".toml") else parse_yaml(text, path)


def _parse_toml(text: str, path: str) -> object:
    # tomllib takes quadratic time and memory in the parts of a dotted key.
    if re.search(rf"(?m)^[ \t\[]*+(?:{_KEY}[ \t]*+\.[ \t]*+){{{MAX_DEPTH + 1}}}", text):
        raise InputError(f"{path}: {TOO_DEEP}")
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: {error}") from None
    except RecursionError:
        raise InputError(f"{path}: {TOO_DEEP}") from None
    except ValueError:
        raise InputError(f"{path}: {TOO_MANY_DIGITS}") from None
    check_setting(document, path)
    return document


def validated(kind: type[Model], document: object, source: str) -> Model:
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        causes = [": ".join(filter(None, (source, ".".join(map(str, e["loc"])), e["msg"]))) for e in error.errors()]
        raise InputError("\n".join(causes)) from None
