"""One forward pass over many blocks of tokens, each attending only to itself and the blocks it continues.

Blocks lie side by side in one row, so no work goes on padding, and a shared prefix is stored once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from persona_audit.data import InputError
from persona_audit.local.provider._cpu import only_rows
from persona_audit.local.provider._edits import UNEDITED, Edits, decoder_layers

ATTENTION = "persona_audit_packed"
_GROWTH = 64


@dataclass(eq=False)
class Block:
    """A run of tokens that continues its parent, with their keys and values.

    Attributes:
        pending: Tokens for the next pass.
        length: How many tokens have been through the model.
        edits: Those of the sequence that it is part of.
        states: Per layer, keys and values as [2, heads, capacity, size].
    """

    pending: list[int]
    parent: "Block | None" = None
    edits: Edits = UNEDITED
    length: int = 0
    states: dict[int, Tensor] = field(default_factory=dict)

    @property
    def end(self) -> int:
        return (self.parent.end if self.parent else 0) + self.length + len(self.pending)

    @property
    def nbytes(self) -> int:
        return sum(state.nbytes for state in self.states.values())

    def context(self, layer: int) -> Tensor:
        """The keys and values of this block and of all that it continues."""
        parts = []
        block: Block | None = self
        while block:
            parts.append(block.states[layer][:, :, : block.length + len(block.pending)])
            block = block.parent
        return parts[0] if len(parts) == 1 else torch.cat(parts[::-1], dim=2)

    def store(self, layer: int, new: Tensor) -> None:
        held = self.states.get(layer)
        if held is None:
            self.states[layer] = new.clone()  # A view would keep the whole pass in memory.
            return
        filled = self.length + new.shape[2]
        if filled > held.shape[2]:
            room = held.new_empty(*held.shape[:2], max(_GROWTH, filled // 4, new.shape[2]), held.shape[3])
            held = self.states[layer] = torch.cat([held, room], dim=2)
        held[:, :, self.length : filled] = new

    def flattened(self) -> "Block":
        """A copy that stands alone, so that decoding need not join the chain at every token."""
        return Block([], None, self.edits, self.end, {layer: self.context(layer) for layer in self.states})


@dataclass
class _Span:
    """A block's place in the row. Masks are built once and serve every layer on a device."""

    block: Block
    at: slice
    masks: dict[tuple[int | None, torch.device], Tensor] = field(default_factory=dict)

    def mask(self, window: int | None, like: Tensor) -> Tensor:
        if (kind := (window, like.device)) not in self.masks:
            keys = torch.arange(self.block.end, device=like.device)
            behind = keys[-len(self.block.pending) :, None] - keys
            hidden = behind < 0 if window is None else (behind < 0) | (behind >= window)
            self.masks[kind] = like.new_zeros(hidden.shape).masked_fill_(hidden, float("-inf"))
            bias = like.new_zeros(len(keys))
            for start, end in self.block.edits.damped:
                bias[start:end] = self.block.edits.bias
            self.masks[kind] += bias
        return self.masks[kind]


def _explicit(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor,
    scaling: float | None,
    softcap: float | None,
    sinks: Tensor | None,
) -> Tensor:
    """Attention that the fused kernel lacks: capped scores, or for each head a sink that takes a share of them."""
    keys, values = (part.repeat_interleave(queries.shape[1] // part.shape[1], dim=1) for part in (keys, values))
    scores = queries @ keys.mT * (scaling or keys.shape[3] ** -0.5)
    if softcap is not None:
        scores = torch.tanh(scores / softcap) * softcap
    scores = scores + mask
    if sinks is not None:
        scores = torch.cat([scores, sinks.view(1, -1, 1, 1).expand(*scores.shape[:3], 1).to(scores)], dim=-1)
    return scores.float().softmax(-1)[..., : keys.shape[2]].to(values.dtype) @ values


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    spans: Sequence[_Span],
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    layer, heads = module.layer_idx, query.shape[1]
    sizes, results = [len(span.block.pending) for span in spans], []
    for span, queries, new in zip(spans, query.split(sizes, 2), torch.cat([key, value]).split(sizes, 2), strict=True):
        span.block.store(layer, new)
        keys, values = span.block.context(layer).split(1)
        if softcap is not None or s_aux is not None:
            result = _explicit(queries, keys, values, span.mask(sliding_window, query), scaling, softcap, s_aux)
        elif queries.shape[2] == 1:
            # Heads that share keys become rows of one query, so that the keys are read once.
            grouped = queries.reshape(1, keys.shape[1], -1, queries.shape[3])
            mask = span.mask(sliding_window, query) if sliding_window or span.block.edits.damped else None
            result = scaled_dot_product_attention(grouped, keys, values, mask, scale=scaling).reshape(1, heads, 1, -1)
        else:
            whole = queries.shape[2] == keys.shape[2] <= (sliding_window or keys.shape[2])
            causal = whole and not span.block.edits.damped
            result = scaled_dot_product_attention(
                queries,
                keys,
                values,
                None if causal else span.mask(sliding_window, query),
                is_causal=causal,
                scale=scaling,
                enable_gqa=True,
            )
        results.append(result)
    return torch.cat(results, dim=2).transpose(1, 2), None


AttentionInterface.register(ATTENTION, _attention)


def _patch(layer: int, module: Any, inputs: tuple[Tensor, ...], options: dict[str, Any]) -> None:
    for span in options.get("spans", ()):
        for position, residual in span.block.edits.patches:
            if layer in residual.states and (at := span.at.stop - span.block.end + position) in range(
                span.at.start, span.at.stop
            ):
                inputs[0][0, at] = residual.states[layer]


def require_packed(model: Any) -> None:
    if model.config.get_text_config()._attn_implementation != ATTENTION:
        raise InputError("probes and interventions need packed attention, which does not reproduce this model")


def allow_patches(model: Any) -> None:
    require_packed(model)
    for layer, module in enumerate(decoder_layers(model)):
        module.register_forward_pre_hook(partial(_patch, layer), with_kwargs=True)


def residuals(model: Any, tokens: list[int]) -> Tensor:
    """Every token's state on entering every layer, as [layers, tokens, size]."""
    states: list[Tensor] = []
    hooks = [
        module.register_forward_pre_hook(lambda _, inputs: states.append(inputs[0][0].to(model.device, copy=True)))
        for module in decoder_layers(model)
    ]
    try:
        forward(model, {Block(tokens): 0})
    finally:
        for hook in hooks:
            hook.remove()
    return torch.stack(states)


@torch.inference_mode()
def forward(model: Any, wanted: dict[Block, int]) -> dict[Block, Tensor]:
    """Run the blocks' pending tokens, parents before children.

    Returns:
        For each block, the logits after as many of its last tokens as `wanted` says.
    """
    tokens: list[int] = []
    positions: list[int] = []
    kept: list[int] = []
    spans = []
    for block, count in wanted.items():
        spans.append(_Span(block, slice(len(tokens), len(tokens) + len(block.pending))))
        tokens += block.pending
        positions += range(block.end - len(block.pending), block.end)
        kept += range(len(tokens) - count, len(tokens))
    with only_rows(model, kept):
        logits = model(
            input_ids=torch.tensor([tokens], device=model.device),
            position_ids=torch.tensor([positions], device=model.device),
            logits_to_keep=kept,  # A tensor would be on the first layer's device, and the last may have another.
            use_cache=False,
            spans=spans,
        ).logits[0]
    for block in wanted:
        block.length, block.pending = block.length + len(block.pending), []
    return dict(zip(wanted, logits.float().cpu().split(list(wanted.values())), strict=True))
