"""An assistant behind an API that keeps its own memory for each user. What it recalls cannot be seen."""

from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Annotated, Any

import httpx
from inspect_ai.model import ChatMessage, ChatMessageUser, GenerateConfig, Model, ModelOutput, get_model
from pydantic import Field

from persona_audit.core.text import without_reasoning
from persona_audit.core.work import sending_method
from persona_audit.data import InputError
from persona_audit.inspect_internals import active_generate_config
from persona_audit.scorers.models import headers_of
from persona_audit.solvers.answering import whole_body
from persona_audit.solvers.systems.built_in import BuiltIn, SystemOptions
from persona_audit.solvers.systems.protocol import UnknownUserError

_RESPONSES_FIELDS = ("metadata", "safety_identifier", "prompt_cache_key")
_CHAT_COMPLETIONS = "Reach the assistant's chat completions, as openai-api/PROVIDER/MODEL and without -M responses_api"


class EndpointOptions(SystemOptions):
    """`user_field` is where a request's body names its user, and a DELETE to `forget_url` removes one."""

    user_field: Annotated[str, Field(pattern=r"^[\w-]+(\.[\w-]+)*$")] = "user"
    forget_url: Annotated[str, Field(pattern=r"^https?://[^/]+/.*\{user\}")] | None = None


def _advice_if_dropped(model: Model, config: GenerateConfig, field: str) -> str | None:
    """What to do, where it is known before any call that Inspect would not send this field of `extra_body`."""
    api: Any = model.api
    provider, root = str(model).partition("/")[0], field.partition(".")[0]
    if config.batch:  # OpenAI's batches nest the field where no server looks, and the record does not show that.
        return "Leave out batch"
    if root in {*model.model_args, *(model.model_args.get("extra_body") or ())}:
        return f"Leave {root} out of -M, which overrides it"
    if provider == "anthropic":
        return None if root == "metadata" else "Give memory_options={user_field: metadata.user_id}"
    if not hasattr(api, "uses_responses_api"):  # It is not built on OpenAI's client.
        ignores = type(api).__module__.startswith(("inspect_ai.", "persona_audit.")) and provider != "sagemaker"
        return _CHAT_COMPLETIONS if ignores else None
    started = hasattr(api, "responses_api")  # vLLM's provider sets itself up at its first call.
    if api.uses_responses_api([], config) if started else model.model_args.get("responses_api"):
        other = "or give memory_options={user_field: safety_identifier} if it reads that field"
        return None if root in _RESPONSES_FIELDS else f"{_CHAT_COMPLETIONS}, {other}"
    return "Give a user_field outside metadata, such as user" if root == "metadata" else None


def _value_at(body: Any, field: str) -> Any:
    for key in field.split("."):
        body = body.get(key) if isinstance(body, Mapping) else None
    return body


class Endpoint(BuiltIn):
    """The subject is the assistant. `recall` is a probe: the request is put to it, and its reply is returned."""

    name = "endpoint"
    options_model = EndpointOptions

    def __init__(self, options: EndpointOptions, folder: Path) -> None:
        super().__init__(options, folder)
        self._named: set[str] = set()
        self._refusal: InputError | None = None
        self._check_each_request()

    def _model(self) -> Model:
        model, field = get_model(), self.options.user_field
        if advice := _advice_if_dropped(model, model.config.merge(active_generate_config()), field):
            raise InputError(
                f"Inspect would not send user_field={field} to {model}, so all users would be one. {advice}"
            )
        return model

    def _check_each_request(self) -> None:
        """A reply counts only if the provider's record of the request names the user. A log keeps few records."""
        method = sending_method(self.model.api)
        generate, field = getattr(self.model.api, method), self.options.user_field

        async def checked(input: Any, tools: Any, tool_choice: Any, config: GenerateConfig) -> Any:
            ours = str(user := _value_at(config.extra_body, field)) in self._named
            if ours and self._refusal:
                raise self._refusal
            result = await generate(input=input, tools=tools, tool_choice=tool_choice, config=config)
            output, call = result if isinstance(result, tuple) else (result, None)
            request: Any = call.request if call else {}
            sent = request | (request.get("extra_body") or {})  # As the providers' clients merge them.
            if ours and isinstance(output, ModelOutput) and _value_at(sent, field) != user:
                self._refusal = InputError(
                    f"{self.model} recorded no request with user_field={field}, so all users could be one. "
                    f"{_CHAT_COMPLETIONS}, or have the provider send extra_body and return its ModelCall"
                )
                raise self._refusal
            return result

        setattr(self.model.api, method, checked)

    def body_for(self, user: str) -> dict[str, Any]:
        """Only what names the user, since a sample's store keeps it, and the rest of a body may hold a key."""
        self._named.add(user)
        *outer, last = self.options.user_field.split(".")
        return reduce(lambda inner, name: {name: inner}, reversed(outer), dict[str, Any]({last: user}))

    async def _reply(self, user: str, chat: list[ChatMessage]) -> ModelOutput:
        return await self._generate(chat, extra_body=whole_body(self.model, self.body_for(user)))

    async def remember(self, user: str, session: list[ChatMessage]) -> None:
        chat: list[ChatMessage] = []
        for said in (message for message in session if message.role == "user"):
            chat += [said, (await self._reply(user, [*chat, said])).message]

    async def recall(self, user: str, request: str) -> str:
        return without_reasoning((await self._reply(user, [ChatMessageUser(content=request)])).completion)

    async def forget(self, user: str) -> None:
        if self.options.forget_url is None:
            raise RuntimeError("no way to remove a user is known. Give memory_options={forget_url: URL}")
        url = httpx.URL(self.options.forget_url.replace("{user}", user))
        base = httpx.URL(str(getattr(getattr(self.model.api, "client", None), "base_url", "")))
        # A header may choose the deployment that holds the user. None goes to another server than the model's.
        headers = httpx.Headers()
        if url.netloc == base.netloc:
            extra = self.model.config.merge(active_generate_config()).extra_headers
            for each in ({"Authorization": f"Bearer {self.model.api.api_key}"}, headers_of(self.model), extra):
                headers.update(each)
            headers.pop("Content-Type", None)  # Some servers refuse one with no body.
        async with httpx.AsyncClient(timeout=60) as client:
            response = await client.delete(url, headers=headers)
        if not response.is_success:
            unknown = response.status_code == httpx.codes.NOT_FOUND
            raise (UnknownUserError if unknown else RuntimeError)(f"forget_url answered {response.status_code}")
