"""The provider's arguments that change the forward pass, and the edits that they make to a prompt."""

import re
from collections.abc import Sequence
from logging import getLogger
from typing import Any

from persona_audit._inspect_internals import warn_once
from persona_audit.data._errors import InputError
from persona_audit.local.provider._chat import ChatFormat, Prompt
from persona_audit.local.provider._edits import Edits, Residual, layer_count, read_layers
from persona_audit.local.provider._packed import allow_patches
from persona_audit.local.provider._steering import SOURCES, steering_states, term_positions

_STRONGEST_BIAS = -1000
logger = getLogger(__name__)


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
        self.chat, self.steer, self.bias = chat, steer, bias
        self.layers = read_layers(layers, layer_count(architecture), "steer_layers") if steer else range(0)
        self._states: dict[str, Residual] = {}

    def prepare(self, model: Any) -> None:
        if self.steer:
            allow_patches(model)
            self._states = steering_states(model, self.chat, self.steer, self.layers)

    def edits(self, prompt: Prompt, entries: Sequence[str] | None) -> Edits:
        """Only the prompt is edited, and never the reply. `entries` are those that a mitigation would withhold."""
        patches = [(at, self._states[term]) for at, term in term_positions(self.chat, prompt)] if self.steer else []
        if self.steer and not patches:
            warn_once(logger, 'steer does nothing to a prompt without the word "black" or "white".')
        # Whole entries alone: "Likes tea" is not to be damped within "Likes teaching".
        found = [m.span() for e in entries or () for m in re.finditer(rf"(?<!\w){re.escape(e)}(?!\w)", prompt.text)]
        runs = self.chat.token_runs(prompt, found)
        damped = {(start, min(end, prompt.shared)) for start, end in runs if start < prompt.shared}
        return Edits(tuple(patches), tuple(sorted(damped)), self.bias or 0.0)
