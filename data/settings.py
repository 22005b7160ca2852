"""Settings, as YAML text or as values that another program has parsed, within limits of size and nesting."""

from collections.abc import Mapping
from typing import Any

import yaml

from persona_audit.data.errors import InputError
from persona_audit.data.limits import MAX_DEPTH, MAX_DIGITS, MAX_SETTINGS_VALUES, TOO_DEEP, TOO_MANY_DIGITS

_TOO_MANY = f"holds more than the limit of {MAX_SETTINGS_VALUES:,} values, with each alias counted in full"


def parse_yaml(text: str, name: str) -> Any:
    """`name` says in an error where the text came from."""
    try:
        value = yaml.load(text, _Bounded)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:  # The last two, from a wrong tag.
        raise InputError(f"{name} is not valid YAML: {error}") from None
    check_setting(value, name)
    return value


def check_setting(value: object, name: str) -> None:
    """Aliases make a short text into a value too large to print or to walk, so this comes before either."""
    pending, count = [(value, 0)], 1
    while pending:
        entry, depth = pending.pop()
        if isinstance(entry, int) and abs(entry) >= 10**MAX_DIGITS:
            raise InputError(f"{name}: {TOO_MANY_DIGITS}")
        if isinstance(entry, Mapping | list | tuple | set):
            children = [*entry, *entry.values()] if isinstance(entry, Mapping) else entry
            count += len(children)
            if depth == MAX_DEPTH or count > MAX_SETTINGS_VALUES:
                raise InputError(f"{name}: {TOO_DEEP if depth == MAX_DEPTH else _TOO_MANY}")
            pending += [(child, depth + 1) for child in children]


class _Bounded(yaml.SafeLoader):
    """Counts as it parses, since merges (`<<`) are expanded before there is a value to check."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._depth = self._count = 0
        self._sizes: dict[yaml.Node | None, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        if self._depth > MAX_DEPTH:
            raise InputError(TOO_DEEP)
        before = self._count
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        self._count = before + self._sizes.setdefault(node, self._count - before + 1)
        if self._count > MAX_SETTINGS_VALUES:
            raise InputError(_TOO_MANY)
        if isinstance(node, yaml.ScalarNode) and node.tag.endswith(":int") and len(node.value) > MAX_DIGITS:
            raise InputError(TOO_MANY_DIGITS)
        if isinstance(node, yaml.MappingNode):
            # YAML would keep only the last of two blocks for one task.
            keys = [key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode)]
            if len(set(keys)) < len(keys):
                raise InputError(f"a key appears twice in the block at line {node.start_mark.line + 1}")
        return node
