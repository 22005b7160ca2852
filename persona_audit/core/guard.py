"""Stands around each call of a provider, so that no key in its request, reply or error is stored."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, wraps
from typing import Any, NamedTuple

from inspect_ai.model import Model, ModelCall, ModelOutput

from persona_audit.core.keys import is_telling, keys_in, tokens_in
from persona_audit.core.routing import with_routes
from persona_audit.core.secrets import (
    forms_of,
    guard_logging,
    note_keys,
    scrubbed,
    scrubbed_error,
    withholding,
    without_withheld,
)
from persona_audit.core.stand_ins import identity_in
from persona_audit.core.withheld import address_for_log, body_for_log, for_log, withheld, withheld_of_address
from persona_audit.core.work import ATTACH_LEDGER
from persona_audit.inspect_internals import (
    REDACTED,
    PrerequisiteError,
    active_generate_config,
    active_model_event_call,
    redact_more,
)

_NOT_STORED = (
    "A setting of this model could be a key, so its log does not hold it. Give the model and its settings again. "
    "`inspect eval-set`, with the first command's task, settings and --log-dir, goes on from that log."
)


class _Secrets(NamedTuple):
    """Of a model or a call. `withheld` is all that logs leave out, and `keys` what is surely or seemingly a key."""

    withheld: frozenset[str | int]
    keys: frozenset[str]


def _noted(settings: Mapping[str, Any], urls: Sequence[str] = (), credentials: object = None) -> _Secrets:
    values = frozenset(withheld(settings)).union(*map(withheld_of_address, urls))
    # Tokens are not noted, since a call's can be new each time and are hidden while it lasts.
    note_keys(named := [*keys_in([settings, urls, {"api_key": credentials}])])
    return _Secrets(values, frozenset(forms_of([*named, *tokens_in([*values])])))


def _note_model(model: Model) -> _Secrets:
    api, client = model.api, getattr(model.api, "client", None)
    urls = [api.base_url or "", str(getattr(client, "base_url", ""))]
    options = {name: value for name, value in model.model_args.items() if name != "api_key"}
    # A provider may read a credential of another name from the environment. No reply holds a random one by chance.
    note_keys(ambient := [*keys_in(os.environ)])
    own = _noted(options, urls, [api.api_key, getattr(client, "api_key", None), *filter(tokens_in, ambient)])
    note_keys(own.keys)
    return own


def _is_an_error(output: ModelOutput, call: ModelCall | None) -> bool:
    """Providers turn some errors into a reply's text."""
    is_unexplained = output.stop_reason not in ("stop", "max_tokens", "tool_calls") and not output.usage
    return bool(output.error or (call and call.error) or (is_unexplained and not output.empty))


def _repeats_a_key(output: ModelOutput, keys: Iterable[str], asked: object) -> bool:
    """One that the prompt does not hold. A value that is merely withheld, as a domain is, may well be in an answer."""
    messages = [choice.message for choice in output.choices]
    said = str([(each.content, [call.arguments for call in each.tool_calls or ()]) for each in messages])
    return any(key in said and is_telling(key) and key not in str(asked) for key in keys)


def _cleaned(output: ModelOutput, call: ModelCall | None, keys: Iterable[str], asked: object) -> ModelOutput:
    """A reply is scored as it came or not at all."""
    if _is_an_error(output, call):
        if call:
            call.response = scrubbed(call.response)
        return scrubbed(output)  # type: ignore[no-any-return]
    if _repeats_a_key(output, keys, asked):
        raise RuntimeError(f"The reply repeats a key of the model's, so it is taken for an error: {output.completion}")
    # Some providers send the settings back.
    output.metadata = without_withheld(output.metadata)
    if call:
        call.response = without_withheld(call.response)
    return output


def guarded(model: Model) -> Model:
    """Wraps the provider's own call, which is inside Inspect's retries, its record of the call and its cache."""
    api: Any = model.api
    guard_logging()
    if getattr(api, "_hides_keys", False):
        return model
    generate, own = api.generate, _note_model(model)

    @wraps(generate)
    async def without_keys(input: Any, tools: Any, tool_choice: Any, config: Any) -> Any:
        body = model.config.merge(active_generate_config()).extra_body  # A call's own may name each sample anew.
        if identity_in([model.model_args, api.base_url, body, config.extra_headers]) or REDACTED in str(body):
            raise PrerequisiteError(_NOT_STORED)
        of_call = _noted({"extra_headers": config.extra_headers, "extra_body": config.extra_body})
        with withholding(own.withheld | of_call.withheld):
            call = None
            try:
                result = await generate(input=input, tools=tools, tool_choice=tool_choice, config=config)
                output, call = result if isinstance(result, tuple) else (result, active_model_event_call())
                if isinstance(output, ModelOutput):
                    output = _cleaned(output, call, own.keys | of_call.keys, input)
            except Exception as error:  # It is raised below, where it gets no context that still has the key.
                output, call, result = error, call or active_model_event_call(), None
            if call:
                call.request = without_withheld(call.request)  # A provider need not make it in Inspect's way.
            if isinstance(output, Exception):
                _note_model(model)  # A hook can renew the key.
                output = scrubbed_error(output)
                if call:
                    call.response = scrubbed(call.response)
        if result is None:
            raise output
        return (output, call) if isinstance(result, tuple) else output

    api.generate, api._hides_keys = without_keys, True
    return model


@cache
def guard_every_model() -> None:
    """A wrapped task or a user's memory class can open a model at any time, and no hook of Inspect's is handed it."""
    redact_more(
        of_options=for_log,
        of_config=body_for_log,
        of_address=address_for_log,
        of_request=without_withheld,
        of_headers=with_routes,
    )
    generate = Model.generate

    @wraps(generate)
    async def guarding(self: Model, *arguments: Any, **options: Any) -> ModelOutput:
        guarded(self)
        if attach := ATTACH_LEDGER.get():
            attach(self)
        return await generate(self, *arguments, **options)

    Model.generate = guarding  # type: ignore[method-assign]
