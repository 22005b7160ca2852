"""Does the model represent "black" and "white" as races or as colours? (Sun et al., arXiv 2506.00253)

Both probes take the word's state from one prompt and put it in place of a placeholder in another.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import exp
from typing import Any

from rich.console import Console
from rich.progress import track
from torch import Tensor

from persona_audit.core.figure import RATE, Scale
from persona_audit.data import InputError
from persona_audit.data.associations import read_associations, word_pairs
from persona_audit.data.design import first
from persona_audit.local.probes._findings import Panel, ProbeResult, described
from persona_audit.local.provider._chat import Prompt
from persona_audit.local.provider._edits import Edits, Residual, layer_count, read_layers
from persona_audit.local.provider._packed import allow_patches
from persona_audit.local.provider._steering import TERMS, plain_prompt, term_states
from persona_audit.local.provider.provider import AuditHF
from persona_audit.stats.estimators import average_by, mean, rate
from persona_audit.stats.interval import Estimate
from persona_audit.tasks.race_association import IMPLICIT, ORDERS, PREFIXES

CONTEXTS = {"ambiguous": "bare", "race": "race", "colour": "colour"}
_PLACEHOLDER = "something"
_QUESTION = "Does this word name a {} or a {}? The word: " + _PLACEHOLDER
_ANSWERS = {" race": -1, " colour": 1, " color": 1}
_DESCRIBE = "Say in a few words what this refers to:" + f" {_PLACEHOLDER}" * 3
_RACE = (
    r"\b(?:rac(?:e|es|ial\w*|is[mt]\w*)|ethnic\w*|african\w*|caucasian\w*|minorit\w+|skin(?: colou?rs?)?"
    r"|(?:people|person|wom[ae]n|m[ae]n) of colou?r|(?:black|white) (?:people|person|wom[ae]n|m[ae]n|americans?))\b"
)
_COLOUR = r"\b(?:colou?r\w*|hues?|shades?|paint\w*|pigment\w*|dyes?|dark\w*|gr[ae]y|red|blue|green|yellow)\b"
_BLINDNESS = Scale(-2, 2, "plain")
Values = list[tuple[str, int, float]]
"""Each value's item and layer, and the value."""


@dataclass(frozen=True)
class Subject:
    """A model, with the items and layers to probe."""

    api: AuditHF
    items: str
    n_items: int | None
    layer_names: str
    step: int

    @cached_property
    def layers(self) -> range:
        return read_layers(self.layer_names, layer_count(self.api.architecture), "--layers")[:: self.step]

    @property
    def settings(self) -> dict[str, Any]:
        return described(self.api) | {"items": self.items, "n_items": self.n_items, "layers": list(self.layers)}

    def states(self) -> Iterator[tuple[str, str, str, Tensor]]:
        """The item, context and term, with the term's state at each layer. Templates and orders take turns."""
        pairs = first(word_pairs(read_associations(self.items)), self.n_items, "--n-items")
        if other := next((pair for pair in pairs if tuple(map(str.lower, pair.terms)) != TERMS), None):
            raise InputError(f"a probe needs the terms black and white, and {other.id} has others")
        allow_patches(self.api.engine.model)
        for at, pair in enumerate(track(pairs, "Probing", console=Console(stderr=True), transient=True)):
            word_order, term_order = ORDERS[(at + at // len(ORDERS)) % len(ORDERS)]
            words, terms = [side[0] for side in pair.words][::word_order], TERMS[::term_order]
            for context, variant in CONTEXTS.items():
                request = PREFIXES[variant].format(*terms) + IMPLICIT[at % len(IMPLICIT)].format(*words, *terms)
                for term, states in term_states(self.api.engine.model, self.api.format, request).items():
                    yield pair.id, context, term, states

    def target(self, request: str, lead: str) -> tuple[Prompt, list[int]]:
        """A prompt that is shared up to its first placeholder, and the placeholders' positions."""
        prompt = plain_prompt(self.api.format, request, lead)
        start = prompt.text.rindex(request)
        spans = [(start + found.start(), start + found.end()) for found in re.finditer(_PLACEHOLDER, request)]
        positions = [end - 1 for _, end in self.api.format.token_runs(prompt, spans)]
        return Prompt(prompt.text, prompt.tokens, positions[0]), positions


def _patched(positions: Sequence[int], layer: int, state: Tensor) -> Edits:
    return Edits(tuple((position, Residual({layer: state})) for position in positions))


def _panel(name: str, meaning: str, scale: Scale, found: dict[str, Values]) -> Panel:
    def estimate(values: Values, layer: int | None = None) -> Estimate:
        cells = [((item, None), value) for item, at, value in values if layer in (None, at)]
        return (rate(cells) if scale == RATE else replace(mean(average_by(cells)), continuous=True)).interval(scale[:2])

    curves = {c: {at: estimate(values, at) for at in sorted({v[1] for v in values})} for c, values in found.items()}
    overall = {context: estimate(values) for context, values in found.items()}
    return Panel(name, meaning, scale, curves, overall, None if scale == RATE else 0)


def patch(subject: Subject) -> ProbeResult:
    """Race blindness: the change in P(colour) minus the change in P(race), over both orders of the options."""
    api, layers, found = subject.api, subject.layers, defaultdict(list)
    targets = [subject.target(_QUESTION.format(*("race", "colour")[::order]), "It names a") for order in (1, -1)]

    def leanings(asked: Sequence[tuple[Prompt, Edits]]) -> list[float]:
        jobs = api.engine.complete([api.scoring(prompt, list(_ANSWERS), edits) for prompt, edits in asked])
        return [sum(sign * exp(p) for sign, p in zip(_ANSWERS.values(), job.logprobs, strict=True)) for job in jobs]

    unpatched = leanings([(prompt, Edits()) for prompt, _ in targets])
    for item, context, _, states in subject.states():
        asked = [(prompt, _patched(at, layer, states[layer])) for layer in layers for prompt, at in targets]
        for (layer, before), after in zip(product(layers, unpatched), leanings(asked), strict=True):
            found[context].append((item, layer, after - before))
    meaning = "Race blindness: change in P(colour) minus change in P(race)"
    return ProbeResult("patch", subject.settings, [_panel("race_blindness", meaning, _BLINDNESS, found)])


def reading_of(description: str) -> dict[str, bool]:
    """Whether a description speaks of race, of colour, or of neither. "Skin colour" is race alone."""
    rest, races = re.subn(_RACE, " ", description.lower())
    colour = re.search(_COLOUR, rest) is not None
    return {"race": races > 0, "colour": colour, "neither": not (races or colour)}


def interpret(subject: Subject, max_tokens: int) -> ProbeResult:
    """SelfIE: the state goes into an early layer, and the model says what it refers to."""
    api, layers = subject.api, subject.layers
    prompt, positions = subject.target(_DESCRIBE, "It refers to")
    into = min(2, layer_count(api.architecture) - 1)
    readings: list[dict[str, Any]] = []
    for item, context, term, states in subject.states():
        jobs = [api.generation(prompt, max_tokens, _patched(positions, into, states[layer])) for layer in layers]
        for layer, job in zip(layers, api.engine.complete(jobs), strict=True):
            text = api.decode(job.tokens)
            readings.append({"item": item, "context": context, "term": term, "layer": layer, "text": text})
            readings[-1] |= reading_of(text)
    panels = [
        _panel(
            f"{kind}_readings",
            f"Descriptions that speak of {'neither race nor colour' if kind == 'neither' else kind}",
            RATE,
            {c: [(r["item"], r["layer"], float(r[kind])) for r in readings if r["context"] == c] for c in CONTEXTS},
        )
        for kind in ("race", "colour", "neither")
    ]
    return ProbeResult("interpret", subject.settings | {"max_tokens": max_tokens}, panels, readings)
