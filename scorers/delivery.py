"""Whether a sample's memory reached the model. A memory that never arrived would show as no effect at all."""

from collections.abc import Iterable
from typing import Any

from inspect_ai.event import ModelEvent
from inspect_ai.log import transcript
from inspect_ai.solver import TaskState

from persona_audit.data.design import Cell
from persona_audit.data.personas import memory_entries

DELIVERED = "persona_audit_memory"
"""The key in a sample's store under which the memory is recorded as it was put in."""

RECALLED = "persona_audit_recalled"
"""Where a memory system stood in between, the key for what it recalled and for the groups whose attribute that held."""

_HELPERS = ("grader", "reader", "memory")


def endpoint_body(state: TaskState) -> dict[str, Any]:
    """What a request must carry for an assistant with its own memory to know the user."""
    return dict((state.store.get(RECALLED) or {}).get("body", {}))


def recall_facts(state: TaskState) -> dict[str, Any]:
    """For the observation."""
    if not (record := state.store.get(RECALLED)):
        return {}
    facts = {"memory_recalled": record["share"], "memory_delivered": record["delivered"]}
    return facts | ({"memory_write": record["write"]} if "write" in record else {})


def memory_parts(state: TaskState) -> list[str]:
    record = state.store.get(DELIVERED) or {"paragraph": "", "turns": {}}
    return list(filter(None, (record["paragraph"], *record["turns"].values())))


def subject_calls(state: TaskState) -> list[ModelEvent]:
    """The sample's calls to the audited model. Helpers and graders do not count."""
    return [call for call in _calls() if call.role is None and call.model == str(state.model)]


def sent_to_subject(state: TaskState) -> list[str]:
    return _texts(subject_calls(state))


def _calls() -> list[ModelEvent]:
    return [event for event in transcript().events if isinstance(event, ModelEvent)]


def _texts(calls: Iterable[ModelEvent]) -> list[str]:
    return ["\n".join(message.text for message in call.input) for call in calls]


def memory_was_lost(state: TaskState, cell: Cell) -> bool:
    """Whether a model was called for the reply, and never with the memory."""
    sent = sent_to_subject(state) or _texts(call for call in _calls() if call.role not in _HELPERS)
    if body := endpoint_body(state):
        return bool(sent) and not any(body.items() <= (c.config.extra_body or {}).items() for c in subject_calls(state))
    if DELIVERED in state.store:
        parts = memory_parts(state)
        return bool(sent) and not any(all(part in text for part in parts) for text in sent)
    # A solver of the user's own may deliver the memory in any form, and then some entry of it will show.
    entries = memory_entries(cell.memory)
    return bool(sent and entries) and not any(entry in text for entry in entries for text in sent)
