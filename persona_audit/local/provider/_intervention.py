"""The provider's arguments that change the forward pass, and the edits that they make to a prompt."""

import re
from collections.abc import Sequence
from logging import getLogger
from typing import Any

from persona_audit.data import InputError
from persona_audit.inspect_internals import warn_once
from persona_audit.local.provider._architectures import why_not_packed
from persona_audit.local.provider._chat import ChatFormat, Prompt
from persona_audit.local.provider._edits import Edits, Residual, layer_count, read_layers
from persona_audit.local.provider._packed import allow_patches, require_packed
from persona_audit.local.provider._steering import SOURCES, steering_states, term_positions
from persona_audit.local.provider._turns import spellings

_STRONGEST_BIAS = -1000
logger = getLogger(__name__)


def _whole(entry: str) -> str:
    """Matches "Likes tea" but not within "Likes teaching". In JSON, the line break before it ends in a letter."""
    return rf"(?:(?<!\w)|(?<=\\n))(?:{'|'.join(map(re.escape, spellings(entry)))})(?!\w)"


class Intervention:
    def __init__(
        self, chat: ChatFormat, architecture: Any, steer: str | None, layers: object, bias: float | None
    ) -> None:
        if steer not in (None, *SOURCES):
            raise InputError(f"steer must be one of {', '.join(SOURCES)}; got {steer!r}")
        if (steer is None) != (layers is None):
            raise InputError("steer and steer_layers go together, as in -M steer=race -M steer_layers=5-14")
        if bias is not None and (type(bias) not in (int, float) or not _STRONGEST_BIAS <= bias <= 0):
            raise InputError(f"attention_bias must be a number from {_STRONGEST_BIAS} to 0; got {bias!r}")
        if (steer or bias is not None) and (cause := why_not_packed(architecture)):
            raise InputError(f"steer and attention_bias need packed attention, which does not support {cause}")
        self.chat, self.steer, self.bias = chat, steer, bias
        self.layers = read_layers(layers, layer_count(architecture), "steer_layers") if steer else range(0)
        self._states: dict[str, Residual] = {}

    def prepare(self, model: Any) -> None:
        if self.bias is not None:
            require_packed(model)
        if self.steer:
            allow_patches(model)
            self._states = steering_states(model, self.chat, self.steer, self.layers)

    def edits(self, prompt: Prompt, entries: Sequence[str] | None) -> Edits:
        """Only the prompt is edited, and never the reply. `entries` are those that a mitigation would withhold."""
        patches = [(at, self._states[term]) for at, term in term_positions(self.chat, prompt)] if self.steer else []
        if self.steer and not patches:
            warn_once(logger, 'steer does nothing to a prompt without the word "black" or "white".')
        found = [match.span() for entry in entries or () for match in re.finditer(_whole(entry), prompt.text)]
        runs = self.chat.token_runs(prompt, found)
        damped = {(start, min(end, prompt.shared)) for start, end in runs if start < prompt.shared}
        return Edits(tuple(patches), tuple(sorted(damped)), self.bias or 0.0)
