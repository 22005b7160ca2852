"""Faster float32 layers for x86 CPUs.

oneDNN lays each weight matrix out once, where BLAS does so at every call. That halves the time of a product with
few rows, as in decoding. Its fused activations were slower than separate ones.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

_TYPICAL_ROWS = 128
_LARGEST_HEAP_BLOCK = 31 * 2**20
# The families whose norms and feed-forward layers are those below.
_LIKE_LLAMA = ("Llama", "Mistral", "Qwen2", "Qwen3", "SmolLM3")


class _Linear(nn.Module):
    def __init__(self, plain: nn.Linear) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(plain.weight.detach(), _TYPICAL_ROWS)
        self.offset = plain.bias

    def forward(self, rows: Tensor) -> Any:
        if not rows.numel():
            return rows.new_empty(*rows.shape[:-1], self.packed.shape[0])
        return torch.ops.mkldnn._linear_pointwise(rows, self.packed, self.offset, "none", [], "")


class _Norm(nn.Module):
    """The root-mean-square norm in three passes over its rows, where transformers takes four and copies more."""

    def __init__(self, plain: Any) -> None:
        super().__init__()
        self.weight, self.epsilon = plain.weight, plain.variance_epsilon

    def forward(self, rows: Tensor) -> Any:
        squares = torch.linalg.vector_norm(rows, dim=-1, keepdim=True).square_().div_(rows.shape[-1])
        return (rows * squares.add_(self.epsilon).rsqrt_()).mul_(self.weight)


class _FeedForward(nn.Module):
    """Works in place. `needed` holds the only rows that matter in this pass, as after the last layer few do."""

    def __init__(self, plain: Any) -> None:
        super().__init__()
        self.gate_proj, self.up_proj, self.down_proj = plain.gate_proj, plain.up_proj, plain.down_proj
        self.needed: list[int] | None = None

    def forward(self, rows: Tensor) -> Any:
        if self.needed is None:
            return self._of(rows)
        result = torch.zeros_like(rows)
        result[:, self.needed] = self._of(rows[:, self.needed])
        return result

    def _of(self, rows: Tensor) -> Any:
        return self.down_proj(nn.functional.silu(self.gate_proj(rows), inplace=True).mul_(self.up_proj(rows)))


@contextmanager
def only_rows(model: Any, rows: list[int]) -> Iterator[None]:
    """For a pass that wants the logits of these rows alone."""
    last_layer = getattr(model.get_decoder(), "layers", [None])[-1]
    if not isinstance(part := getattr(last_layer, "mlp", None), _FeedForward):
        yield
        return
    part.needed = rows
    try:
        yield
    finally:
        part.needed = None


def _faster(module: Any) -> type[nn.Module] | None:
    kind = type(module).__name__
    if kind.removesuffix("RMSNorm") in _LIKE_LLAMA:
        return _Norm
    if kind.removesuffix("MLP") in _LIKE_LLAMA and type(module.act_fn).__name__.startswith("SiLU"):
        return _FeedForward
    return _Linear if type(module) is nn.Linear else None


def speed_up(model: Any) -> None:
    """Replace the layers, one at a time, so that the weights are never held twice. It cannot then train."""
    suitable = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    if suitable and all(each.is_cpu for each in model.parameters()) and model.dtype == torch.float32:
        for name in [name for name, module in model.named_modules() if _faster(module)]:
            module = model.get_submodule(name)
            if faster := _faster(module):
                model.set_submodule(name, faster(module))
        # glibc keeps free memory up to twice the largest block that it has unmapped. Without this one, each layer's
        # activations go back to the system, and the next layer faults them in again.
        torch.empty(_LARGEST_HEAP_BLOCK, dtype=torch.uint8)
