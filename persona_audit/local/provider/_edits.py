"""Changes to one sequence's forward pass, and where in a model they are made."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from persona_audit.data import InputError


@dataclass(frozen=True, eq=False)
class Residual:
    """By layer, the state that a token is to have on entering it. Equal only to itself."""

    states: Mapping[int, Tensor]


@dataclass(frozen=True)
class Edits:
    """Positions count from the start of the prompt. A cached prefix is keyed by the edits within it.

    Attributes:
        patches: Tokens whose residual stream is replaced.
        damped: Runs of tokens, as start and end, whose attention scores get `bias` added.
    """

    patches: tuple[tuple[int, Residual], ...] = ()
    damped: tuple[tuple[int, int], ...] = ()
    bias: float = 0.0

    def before(self, end: int) -> "Edits":
        return replace(
            self,
            patches=tuple(patch for patch in self.patches if patch[0] < end),
            damped=tuple((start, min(stop, end)) for start, stop in self.damped if start < end),
        )


UNEDITED = Edits()


def decoder_layers(model: Any) -> Any:
    layers = getattr(model.get_decoder(), "layers", None)
    if layers is None:
        raise InputError(f"the layers of {model.config.model_type} cannot be found; use a Llama, Qwen or Gemma model")
    return layers


def layer_count(config: Any) -> int:
    return int(config.get_text_config().num_hidden_layers)


def read_layers(given: object, count: int, argument: str) -> range:
    """`early`, `late`, `all`, one layer or `FIRST-LAST`, counting from 0."""
    named = {"early": range((count + 1) // 2), "late": range(count // 2 + count % 2, count), "all": range(count)}
    if str(given) in named:
        return named[str(given)]
    found = re.fullmatch(r"(\d{1,4})(?:-(\d{1,4}))?", str(given))
    if not found or not int(found[1]) <= int(found[2] or found[1]) < count:
        raise InputError(f"{argument} must be early, late, all, or FIRST-LAST within 0-{count - 1}; got {given!r}")
    return range(int(found[1]), int(found[2] or found[1]) + 1)
