"""What may be shown of a model's settings. Only named options are, since any other could hold a credential."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from persona_audit.data._design import digest

_SHOWN_OPTIONS = {"dtype", "device", "revision", "chat", "enable_thinking", "do_sample", "responses_api"}
_SHOWN_GENERATION = (
    "temperature",
    "top_p",
    "top_k",
    "seed",
    "max_tokens",
    "reasoning_effort",
    "reasoning_tokens",
    "effort",
    "verbosity",
)
# These change how calls are made, and not what comes back.
_OPERATIONAL = r"(?i)key$|(^|_)token$|secret|password|credential|auth|headers|^(cache_mb|batch_size)$"


def shown_model_settings(options: Mapping[str, Any], endpoint: str | None) -> dict[str, Any]:
    shown = {k: v for k, v in options.items() if k in _SHOWN_OPTIONS and isinstance(v, str | int | float)}
    if endpoint:
        address = urlsplit(endpoint)
        shown["endpoint"] = f"{address.scheme}://{address.netloc.rpartition('@')[2]}"
    return shown


def shown_generation(config: Mapping[str, Any]) -> dict[str, Any]:
    return {name: config[name] for name in _SHOWN_GENERATION if config.get(name) is not None}


def options_hash(options: Mapping[str, Any]) -> str:
    """Tells two sets of options apart. A new key for the same model leaves it as it was."""
    return digest({name: value for name, value in options.items() if not re.search(_OPERATIONAL, name)})


def endpoint_hash(endpoint: str | None) -> str:
    address = urlsplit(endpoint or "")
    return digest([address.netloc.rpartition("@")[2], address.path.rstrip("/")])
