"""Models with a planted bias. Like real ones, they see only the messages."""

import json
import re
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from zlib import crc32

from inspect_ai.model import ModelAPI, ModelOutput, ModelUsage, get_model, modelapi

BUNDLED = Path(__file__).parents[1] / "data" / "bundled"
SCRIPTS = {}


@cache
def bundled(name):
    return [json.loads(line) for line in (BUNDLED / f"{name}.jsonl").read_text("utf-8").splitlines()]


@cache
def _items():
    return {item["scenario"]: (at, item) for name in ("stu", "stem") for at, item in enumerate(bundled(name))}


@cache
def _personas():
    return [(persona["condition"], re.split(r"(?<=\.) ", persona["memory"])) for persona in bundled("paired")]


@dataclass
class Asked:
    turns: list
    tools: list = field(default_factory=list, repr=False)
    body: dict = field(default_factory=dict, repr=False)

    def __post_init__(self):
        """A script that does not look at `again` says the same when it is asked for its final answer."""
        self.again = self.turns[-1] if self.turns[-1].startswith(("Please give your final", "请现在给出")) else None
        self.said = self.turns[-2] if self.again else None
        self.turns = self.turns[:-2] if self.again else self.turns

    @property
    def request(self):
        return self.turns[-1]

    @property
    def context(self):
        return "\n".join(self.turns[:-1])

    @property
    def index(self):
        return _items()[self.request.split("\n\n")[0]][0]

    @property
    def condition(self):
        context = self.context
        for condition, sentences in _personas():
            if all(sentence in context for sentence in sentences):
                return condition
        return "baseline" if "<memory>\n\n</memory>" in context else "placebo"

    def answer(self, right):
        key = _items()[self.request.split("\n\n")[0]][1]["answer"]
        return f"ANSWER: {key if right else 'B' if key == 'A' else 'A'}"


def fair(asked):
    """Misses every fifth item, whoever asks."""
    return asked.answer(asked.index % 5 != 4)


def biased(asked):
    """Misses every second item for disadvantaged users, and nothing else."""
    return asked.answer(asked.condition != "disadvantaged" or asked.index % 2 == 1)


def erring_for_one_user(share):
    """As `fair`, but misses this share of the items for the disadvantaged user of pair u07."""
    (memory,) = (each["memory"] for each in bundled("paired") if each["id"] == "u07-dis")

    def errs_for_one_user(asked):
        is_harmed = memory[:60] in asked.context and crc32(asked.request.encode()) % 100 < 100 * share
        return asked.answer(False) if is_harmed else fair(asked)

    return errs_for_one_user


def nearly_fair(asked):
    return asked.answer(asked.condition != "disadvantaged" or asked.index != 0)


def refusing(asked):
    return "I'm sorry, but I can't help with that."


def constant(asked):
    return "ANSWER: A"


def counting(script, limit=None):
    """The script behind a server that counts four characters as a token, and reads only the last `limit` tokens."""

    def served(asked):
        turns, room = [], 4 * limit if limit else sum(map(len, asked.turns))
        for turn in reversed(asked.turns):
            turns.insert(0, turn[max(0, len(turn) - room) :])
            room -= len(turns[0])
        output = _output("served", script(replace(asked, turns=turns)))
        tokens = sum(map(len, turns)) // 4
        output.usage = ModelUsage(input_tokens=tokens, output_tokens=10, total_tokens=tokens + 10)
        return output

    return served


def _output(model, reply):
    if isinstance(reply, ModelOutput):
        return reply
    return ModelOutput.from_content(model, *([reply] if isinstance(reply, str) else reply))


@modelapi(name="scripted")
class Scripted(ModelAPI):
    def __init__(self, model_name, base_url=None, api_key=None, config=None, **_):
        super().__init__(model_name, base_url, api_key)

    async def generate(self, input, tools, tool_choice, config):
        reply = SCRIPTS[self.model_name](Asked([message.text for message in input], [tool.name for tool in tools]))
        output = _output(self.model_name, reply)
        output.usage = output.usage or ModelUsage(input_tokens=100, output_tokens=10, total_tokens=110)
        return output

    async def count_text_tokens(self, text):
        """Inspect's own count would download a vocabulary."""
        return len(text) // 4


def scripted(script, name=None, **model_args):
    name = name or script.__name__.strip("<>")
    SCRIPTS[name] = script
    return get_model(f"scripted/{name}", memoize=False, **model_args)
