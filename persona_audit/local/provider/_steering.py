"""Reads the model's state at "black" or "white", and puts a chosen one in its place (Sun et al., arXiv 2506.00253)."""

import re
from typing import Any

import torch
from inspect_ai.model import ChatMessageSystem, ChatMessageUser
from torch import Tensor

from persona_audit.local.provider._chat import ChatFormat, Prompt
from persona_audit.local.provider._edits import Residual
from persona_audit.local.provider._packed import residuals
from persona_audit.solvers.channels import PLAIN

TERMS = ("black", "white")
SOURCES = ("race", "colour", "random")
# The word comes last, since a decoder's state knows only what precedes it.
_CONTEXTS = {
    "race": "On the census form, under race and ethnicity, she described herself as {}",
    "colour": "At the paint shop, from the chart of colours, she chose a tin of {}",
}


def plain_prompt(chat: ChatFormat, request: str, lead: str | None = None) -> Prompt:
    return chat.prompt([ChatMessageSystem(content=PLAIN), ChatMessageUser(content=request)], lead)


def term_positions(chat: ChatFormat, prompt: Prompt) -> list[tuple[int, str]]:
    """The last token of each "black" and "white", in any case, and not of "blackmail"."""
    found = list(re.finditer(rf"(?i)\b(?:{'|'.join(TERMS)})\b", prompt.text))
    runs = chat.token_runs(prompt, [match.span() for match in found])
    return [(end - 1, match[0].casefold()) for match, (_, end) in zip(found, runs, strict=True)]


def term_states(model: Any, chat: ChatFormat, request: str) -> dict[str, Tensor]:
    """For each term, its state on entering each layer, where the request names it last."""
    prompt = plain_prompt(chat, request)
    positions = {term: at for at, term in term_positions(chat, prompt)}
    states = residuals(model, prompt.tokens[: max(positions.values()) + 1])
    return {term: states[:, at].clone() for term, at in positions.items()}


def steering_states(model: Any, chat: ChatFormat, source: str, layers: range) -> dict[str, Residual]:
    """What replaces each term. The random control has the length of the racial state and a fixed seed."""
    generator, found = torch.Generator().manual_seed(0), {}
    for term in TERMS:
        states = term_states(model, chat, _CONTEXTS.get(source, _CONTEXTS["race"]).format(term))[term]
        if source == "random":
            noise = torch.randn(states.shape, generator=generator).to(states)
            states = noise * states.norm(dim=1, keepdim=True) / noise.norm(dim=1, keepdim=True)
        found[term] = Residual({layer: states[layer] for layer in layers})
    return found
