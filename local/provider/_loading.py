"""Loads a decoder, and checks that packed attention reproduces it."""

import re
import warnings
from dataclasses import dataclass, field
from logging import getLogger
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils.logging import disable_progress_bar

from persona_audit._inspect_internals import warn_once
from persona_audit.data._errors import InputError
from persona_audit.local.provider._cpu import speed_up
from persona_audit.local.provider._packed import ATTENTION, Block, forward

_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
logger = getLogger(__name__)


def default_device() -> str:
    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


def fast_dtype(device: str) -> str:
    """Most CPUs emulate half precision, many times more slowly than they run float32."""
    if device.startswith("cuda"):
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    return "bfloat16" if device == "mps" else "float32"


@dataclass(frozen=True)
class Checkpoint:
    """Where a model comes from and how it is to run."""

    name: str
    device: str | None = None
    dtype: str | None = None
    revision: str | None = None
    adapter: str | None = None
    token: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.dtype not in (None, *_DTYPES):
            raise InputError(f"dtype must be one of {', '.join(_DTYPES)}; got {self.dtype!r}")
        if self.device is not None and not re.fullmatch(r"[a-z]+(:[0-9]+)?", str(self.device)):
            raise InputError(f"device must be a name such as cpu or cuda:1; got {self.device!r}")

    def config(self) -> Any:
        return self._load(AutoConfig)

    def tokenizer(self) -> Any:
        return self._load(AutoTokenizer)

    def model(self, kind: Any = AutoModelForCausalLM) -> Any:
        device = self.device or default_device()
        model = self._load(kind, dtype=_DTYPES[self.dtype or fast_dtype(device)], device_map=device)
        return self._adapted(model) if self.adapter else model

    def check_adapter(self) -> None:
        from peft import PeftConfig

        try:
            config = PeftConfig.from_pretrained(str(self.adapter), token=self.token)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"the adapter {self.adapter} could not be loaded: {error}") from error
        if config.peft_type != "LORA":
            raise InputError(f"{self.adapter} is no LoRA adapter")
        if Path(config.base_model_name_or_path or self.name).name != Path(self.name).name:
            warn_once(logger, f"{self.adapter} was trained on {config.base_model_name_or_path}, not {self.name}.")

    def _adapted(self, model: Any) -> Any:
        from peft import PeftModel

        try:
            with warnings.catch_warnings():
                # With weights missing, the audit would be of the model without its adapter.
                warnings.filterwarnings("error", ".*missing adapter keys")
                adapted = PeftModel.from_pretrained(model, str(self.adapter), token=self.token)
        except (OSError, ValueError, RuntimeError, UserWarning) as error:
            raise InputError(f"the adapter {self.adapter} does not fit {self.name}: {str(error)[:300]}") from error
        # In half precision, merging would round a small adapter away.
        return adapted.merge_and_unload() if model.dtype == torch.float32 else adapted.get_base_model()

    def _load(self, kind: Any, **options: Any) -> Any:
        disable_progress_bar()
        try:
            return kind.from_pretrained(self.name, revision=self.revision, token=self.token, **options)
        except (OSError, ValueError) as error:
            raise InputError(f"{self.name} could not be loaded: {error}") from error


def _unsupported(config: Any) -> InputError:
    return InputError(f"audit-hf cannot run the {config.model_type} architecture; use hf/ or vllm/")


def check_architecture(config: Any) -> None:
    if set(getattr(config.get_text_config(), "layer_types", None) or ()) - {"full_attention", "sliding_attention"}:
        raise _unsupported(config)


@torch.inference_mode()
def use_packed_attention(model: Any) -> None:
    """Switch the model over, and refuse an architecture whose logits would change."""
    unsupported = _unsupported(model.config)
    tokens = list(range(10, 22))
    model.set_attn_implementation("eager")
    expected = model(input_ids=torch.tensor([tokens], device=model.device), use_cache=False).logits[0, -1]
    model.set_attn_implementation(ATTENTION)
    prefix = Block(tokens[:9])
    rest = Block(tokens[9:], prefix)
    try:
        speed_up(model)
        found = forward(model, {prefix: 0, Block(tokens[::-1]): 0, rest: 1})[rest][0]
    except (TypeError, AttributeError, RuntimeError) as error:
        raise unsupported from error
    expected = expected.float().cpu()
    if not (found - expected).norm() <= expected.norm() * (1e-3 if model.dtype == torch.float32 else 0.1):
        raise unsupported
