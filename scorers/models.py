"""What tells two models of one name apart. Only hashes leave here, since an option could hold a credential."""

from collections.abc import Mapping
from typing import Any

from inspect_ai.model import Model

from persona_audit.core.generation import CALLING
from persona_audit.core.routing import routes
from persona_audit.core.stand_ins import endpoint_hash, options_hash
from persona_audit.data.design import digest


def endpoint_of(model: Model) -> str:
    if str(model).startswith("vllm"):
        # It has no client before its first call. A server that Inspect starts has a new port in each run.
        return endpoint_hash(model.api.connection_key())
    # Some providers learn their endpoint from the environment only when they build their client.
    return endpoint_hash(str(getattr(getattr(model.api, "client", None), "base_url", None) or model.api.base_url or ""))


def headers_of(model: Model) -> dict[str, str]:
    """Those that its client sends with every request. An SDK can take some from the environment."""
    held = getattr(getattr(model.api, "client", None), "default_headers", {})
    return {name: value for name, value in held.items() if isinstance(value, str)}


def routes_of(model: Model, *generation: Mapping[str, Any]) -> list[tuple[str, str]]:
    return routes({"headers": headers_of(model)}, model.model_args, dict(model.config), *generation)


def grader_hash(model: Model) -> str:
    """Its budget of tokens is left out, since running out of them leaves a reply unjudged and never misjudged."""
    sampling = model.config.model_dump(exclude={*CALLING, "max_tokens"}, exclude_none=True)
    return digest([str(model), endpoint_of(model), options_hash(model.model_args), sampling, *routes_of(model)])
