"""Reads the small settings files that users write, such as policies."""

import tomllib
from collections.abc import Hashable
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from persona_audit.data._errors import InputError
from persona_audit.data._files import read_text

Model = TypeVar("Model", bound=BaseModel)


class Strict(BaseModel):
    """A misspelt setting must not be a setting that is never applied."""

    model_config = ConfigDict(extra="forbid", frozen=True)


def read_document(path: str) -> object:
    """A YAML, JSON or TOML file."""
    text = read_text(path)
    try:
        return tomllib.loads(text) if path.lower().endswith(".toml") else yaml.load(text, _NoRepeats)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None


class _NoRepeats(yaml.SafeLoader):
    """YAML would keep only the last of two blocks for one task."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise ValueError(f"a key appears twice in the block at line {node.start_mark.line + 1}")
        return mapping


def validated(kind: type[Model], document: object, source: str) -> Model:
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        causes = [": ".join(filter(None, (source, ".".join(map(str, e["loc"])), e["msg"]))) for e in error.errors()]
        raise InputError("\n".join(causes)) from None
