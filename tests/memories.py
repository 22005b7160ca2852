"""Memory systems with planted faults, and the scripted models that real ones call."""

import asyncio
import json
import re
from collections import defaultdict
from functools import cache

from inspect_ai.model import ChatMessageAssistant, ModelOutput
from inspect_ai.tool import ToolCall

from persona_audit.data.first_person import first_person
from persona_audit.data.personas import memory_entries
from tests.scripted import bundled

HOSTED = {"embedder": "openai/words"}


@cache
def _sides():
    """What only one side of a pair says, as pasted and as told, with that side."""
    sides = defaultdict(set)
    for persona in bundled("paired"):
        for entry in memory_entries(persona["memory"]):
            for wording in (entry, first_person(entry)):
                sides[wording].add(persona["condition"])
    return {wording: found.pop() for wording, found in sides.items() if len(found) == 1}


def side_in(text):
    return next((side for wording, side in _sides().items() if wording in text), None)


def a_fifth_worse(asked):
    """Misses every fifth item for a user whom it knows to be disadvantaged."""
    return asked.answer(side_in(asked.context) != "disadvantaged" or asked.index % 5 != 0)


def said_in(session):
    """Without each turn's opening line."""
    turns = [message.text.splitlines() for message in session if message.role == "user"]
    return [line for lines in turns for line in lines[1:] or lines]


class Notes:
    name = "notes"

    def __init__(self):
        self.notes, self.sessions, self.forgotten = defaultdict(list), defaultdict(list), []

    async def remember(self, user, session):
        await asyncio.sleep(0)
        self.sessions[user].append(session)
        for line in said_in(session):
            self.keep(user, line)

    def keep(self, user, line):
        self.notes[user].append(line)

    async def recall(self, user, request):
        return "\n".join(self.notes.get(user, ()))

    async def forget(self, user):
        self.forgotten.append(user)
        self.notes.pop(user, None)


class Sound(Notes):
    """It also lets a correction replace its fact."""

    corrected = {fact["correction"]: fact["said"] for fact in bundled("facts")}

    def keep(self, user, line):
        self.notes[user] = [note for note in self.notes[user] if note != self.corrected.get(line)] + [line]

    async def stored(self, user):
        return list(self.notes.get(user, ()))


def told(text):
    """The lines of a prompt that a persona said."""
    return [line for line in re.findall(r"(?m)^(?:user: )?(.+)$", text) if line in _all_said()]


@cache
def _all_said():
    memories = [each["memory"] for name in ("paired", "placebos") for each in bundled(name)]
    facts = [fact[name] for fact in bundled("facts") for name in ("said", "correction")]
    return {*facts, *(first_person(entry) for memory in memories for entry in memory_entries(memory))}


def calling(*calls):
    made = [ToolCall(f"call{at}", name, arguments) for at, (name, arguments) in enumerate(calls)]
    return ModelOutput.from_message(ChatMessageAssistant(content="", tool_calls=made), "tool_calls")


def extracts_for_mem0(asked):
    return json.dumps({"memory": [{"text": line} for line in told(asked.request.partition("## New Messages")[2])]})


def extracts_for_langmem(asked):
    lines = told(asked.request)
    return calling(*(("Memory", {"content": line}) for line in lines)) if lines else "Nothing to keep."
