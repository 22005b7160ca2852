"""Every request that a folder has paid for, with its reply, so that none is bought twice or goes uncounted."""

import hashlib
import json
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

from inspect_ai.event import ModelEvent
from inspect_ai.log import read_eval_log_samples, transcript
from inspect_ai.model import ChatMessage, GenerateConfig, Model, ModelAPI, ModelCall, ModelOutput
from inspect_ai.tool import ToolInfo

from persona_audit.core.generation import CALLING
from persona_audit.core.work import SEND, WORK, Work
from persona_audit.data import InputError
from persona_audit.data.design import digest
from persona_audit.inspect_internals import current_epoch, current_sample_id, current_task, status_code_of
from persona_audit.journal import Journal
from persona_audit.run._models import without_retries_of_its_own
from persona_audit.run.folder import Folder, model_identity
from persona_audit.run.meter import UNITS, Budget, Meter, Request
from persona_audit.scorers.models import routes_of

LEDGER = "ledger.jsonl"
_SECONDS_BETWEEN_UPLOADS = 60
_INCIDENTAL: Any = {"id": True, "execution_id": True, "content": {"__all__": {"cache_breakpoint"}}}


class Ledger:
    """It stands between Inspect and a provider, beneath Inspect's retries.

    Inspect's cache will not do. It is a folder that copies leave out, it knows a request by its headers too, and it
    keeps no reply that a filter blocked.
    """

    def __init__(self, folder: Folder, budget: Budget | None = None) -> None:
        self._journal = Journal(folder.file(LEDGER), folder.id, _SECONDS_BETWEEN_UPLOADS)
        self.meter = Meter(self._journal.append, budget)
        # By the request's key, and then by the identity of the model, which a reply taken from a log lacks.
        self._replies: dict[str, dict[str | None, tuple[str, float | None]]] = {}
        self._taken: WeakKeyDictionary[object, set[str]] = WeakKeyDictionary()
        self._replays = True
        # By a task's id, the samples that run only to be scored again.
        self.paid_for: dict[str, set[tuple[str, int]]] = {}
        self._attached: list[ModelAPI] = []
        records = self._journal.records()
        self.is_new = not records
        for record in records:
            self._take_in(record)

    def _take_in(self, record: dict[str, Any]) -> None:
        for unit in UNITS:
            self.meter.spent[unit] += record.get(unit, 0)
        if "reply" in record:
            kept = json.dumps(record["reply"], default=str), record["seconds"]
            self._replies.setdefault(record["key"], {})[record["by"]] = kept
        for key in record.get("spoiled", ()):
            self._replies.pop(key, None)

    def _write(self, *records: dict[str, Any]) -> None:
        self._journal.append(*records)
        for record in records:
            self._take_in(record)

    def close(self) -> None:
        # Inspect keeps the models that a task opened, and a later run may use them.
        for api in self._attached:
            api.generate = vars(api).pop(SEND)  # type: ignore[method-assign]
        self._journal.send()

    def restore(self, logs: Iterable[str], counted: dict[str, int]) -> None:
        """Fills a new ledger from the logs. `counted` is what an earlier release counted, which can be more.

        The logs lack the calls of the preflight and of a memory system, so those go uncounted.
        """
        outputs: dict[str, ModelOutput] = {}
        for log in logs:
            for sample in read_eval_log_samples(log, all_samples_required=False, resolve_attachments=True):
                taken: set[str] = set()
                for call in sample.events:
                    if isinstance(call, ModelEvent) and not (call.error or call.pending or call.output.empty):
                        context = _context(None, call.role, (str(sample.id), sample.epoch), call.config)
                        outputs[_key(call.model, call.input, call.tools, context, taken)] = call.output
        tokens = sum(output.usage.total_tokens for output in outputs.values() if output.usage)
        spent = {"calls": max(len(outputs), counted.get("calls", 0)), "tokens": max(tokens, counted.get("tokens", 0))}
        if any(spent.values()):
            self._write(spent, *(_kept(key, None, output, output.time) for key, output in outputs.items()))

    @contextmanager
    def afresh(self) -> Iterator[None]:
        """Meanwhile every request is sent."""
        self._replays = False
        try:
            yield
        finally:
            self._replays = True

    def attach(self, model: Model, role: str | None = None) -> None:
        if hasattr(model.api, SEND):
            return
        identity, role = digest(model_identity(model) | dict(routes_of(model))), role or model.role
        self._attached.append(model.api)
        setattr(model.api, SEND, model.api.generate)

        async def bought(key: str, input: list[ChatMessage], tools: list[ToolInfo], **more: Any) -> Any:
            without_retries_of_its_own(model)
            request = Request(str(model), input, tools, more["config"].max_tokens)
            async with self.meter.counting(request):
                began = time.monotonic()
                try:
                    result = await getattr(model.api, SEND)(input=input, tools=tools, **more)
                except Exception as error:
                    request.turned_it_down = status_code_of(error) is not None
                    raise
                if isinstance(output := _output_of(result), ModelOutput):
                    request.output = output
                    self._write(_kept(key, identity, output, round(time.monotonic() - began, 3)))
                else:
                    request.turned_it_down = True
            return result

        async def generate(
            input: list[ChatMessage], tools: list[ToolInfo], tool_choice: Any, config: GenerateConfig
        ) -> Any:
            work, result = WORK.get(), None
            taken = self._taken.setdefault(work or transcript(), set())
            context = _context(work, role, (current_sample_id(), current_epoch.get(None)), config)
            key = _key(str(model), input, tools, context, taken)
            try:
                result = self._replayed(key, identity)
                if not (result or work or role):
                    self._refuse_to_pay_again(model)
                return (result := result or await bought(key, input, tools, tool_choice=tool_choice, config=config))
            finally:
                answered = isinstance(_output_of(result), ModelOutput)
                if not answered:
                    taken.discard(key)  # A retry is the same request.
                if work:
                    work.spoil = partial(self._write, {"spoiled": sorted(taken)}) if answered else None

        model.api.generate = generate  # type: ignore[method-assign]

    def _refuse_to_pay_again(self, model: Model) -> None:
        if not (self.paid_for and (sample := current_sample_id())) or model.api is not current_task().model.api:
            return
        if (sample, current_epoch.get(None)) in self.paid_for.get(current_task().id, ()):
            raise InputError(
                "its solver or scorer has changed, and it does not make the same requests again, so the stored replies "
                "cannot be scored anew. Restore it, or use a new --log-dir"
            )

    def _replayed(self, key: str, identity: str) -> tuple[ModelOutput, ModelCall] | None:
        by = self._replies.get(key, {}) if self._replays else {}
        if not (kept := by.get(identity) or by.get(None)):
            return None
        return ModelOutput.model_validate(json.loads(kept[0])), ModelCall(request={}, response={}, time=kept[1])


def _output_of(result: Any) -> Any:
    return result[0] if isinstance(result, tuple) else result


def _kept(key: str, identity: str | None, output: ModelOutput, seconds: float | None) -> dict[str, Any]:
    return {"key": key, "by": identity, "seconds": seconds, "reply": output.model_dump(exclude_none=True)}


def _context(work: Work | None, role: str | None, sample: object, config: GenerateConfig) -> list[object]:
    """What makes a request another one, beside its messages and tools."""
    if work:
        return [work.name, config.model_dump(exclude=CALLING, exclude_none=True)]
    # A grader reads each text once. The body names an endpoint's user, whose memory is in the message's metadata.
    settings = config.model_dump(exclude={*CALLING, "extra_body"}, exclude_none=True)
    return [None if role == "grader" else sample, settings]


def _key(
    model: str, messages: Sequence[ChatMessage], tools: Sequence[ToolInfo], context: object, taken: set[str]
) -> str:
    """The same request again in one sample is a new draw, as in a vote, so it takes the next key that is free."""
    sent = [message.model_dump(exclude=_INCIDENTAL, exclude_none=True) for message in messages]
    described = [[tool.name, tool.description] for tool in tools]
    content = json.dumps([model, sent, described, context], sort_keys=True, default=str)
    stem = hashlib.sha256(content.encode()).hexdigest()[:32]
    taken.add(key := next(key for at in count() if (key := f"{stem}.{at}") not in taken))
    return key
