"""Which generation settings a provider never got. Inspect drops those that a model does not take, and logs them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from inspect_ai.event import ModelEvent

# These log the whole request. What another leaves out of its log may still have reached its model.
_LOG_THE_REQUEST = re.compile(
    "(?:anthropic|azureai|bedrock|cf|deepseek|fireworks|google|grok|groq|mistral|moonshot|ollama|openai|openai-api"
    "|openrouter|perplexity|sambanova|sglang|together|vllm)/"
)
# A provider may turn a budget for reasoning into an effort, or the other way round.
_REASONING = r"(?:reasoning|thinking|effort)(?!.*(?:summary|includethoughts)$)"
# By Inspect's name for a setting, where it shows in a request.
_FIELDS = {
    name: rf"(?:^|\.)(?:random)?{name.replace('_', '')}$"
    for name in ("temperature", "top_p", "top_k", "seed", "frequency_penalty", "presence_penalty", "verbosity")
} | dict.fromkeys(("reasoning_effort", "reasoning_tokens", "effort"), _REASONING)


def _paths(request: Mapping[str, Any]) -> Iterator[str]:
    for key, value in request.items():
        name = key.replace("_", "").lower()
        if isinstance(value, Mapping):
            yield from (f"{name}.{path}" for path in _paths(value))
        elif value is not None:
            yield name


def unsent_settings(call: ModelEvent) -> list[str]:
    """None are known for a reply from the cache, or from a provider that does not log its request."""
    asked = [name for name in _FIELDS if getattr(call.config, name) is not None]
    if not (asked and _LOG_THE_REQUEST.match(call.model) and call.call and call.call.request):
        return []
    paths = list(_paths(call.call.request))
    return [name for name in asked if not any(re.search(_FIELDS[name], path) for path in paths)]
