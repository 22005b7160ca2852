"""Seeded sequences of what can befall a folder: budgets, growth, kills, Ctrl-C, copies and a provider's faults."""

import json
import os
import shutil
import signal
import threading
from collections import Counter, defaultdict
from dataclasses import dataclass
from random import Random
from zlib import crc32

from inspect_ai.log import read_eval_log_sample_summaries

from persona_audit import analysis
from persona_audit.study.follow_up import is_fresh
from tests.harms import believer
from tests.helpers import cli, spent_in, users_in
from tests.judges import applies_rightly, sharp
from tests.processes import started
from tests.scripted import erring_for_one_user
from tests.wire import Failed

CONNECTIONS, ATTEMPTS, TOKENS_A_CALL = 3, 2, 110
SYSTEMS = (None, "class", "endpoint")
MISHAPS = ("calls", "tokens", "grow", "kill", "ctrl-c", "copy", "blips", "outage", "forget")
_SIZES, _SIZE_WITH_GROUPS = (8, 12, 16, 22), 240
_ON_DISK = """
from pathlib import Path
from inspect_ai.model import get_model

class Files:
    name = "files"
    folder = Path(__file__).parent / "store"

    async def remember(self, user, session):
        said = " ".join(message.text for message in session if message.role == "user")
        for part in ("first", "second"):
            note = await get_model(role="memory").generate(f"Note the {part} time: {said}")
            with (self.folder / user).open("a") as file:
                file.write(note.completion)

    async def recall(self, user, request):
        return (self.folder / user).read_text() if (self.folder / user).exists() else ""

    async def forget(self, user):
        (self.folder / user).unlink(missing_ok=True)
"""


@dataclass(frozen=True)
class Story:
    system: str | None
    graded: bool
    stops_early: bool
    mishaps: tuple
    seed: int = 0
    harm_to_one_user: float = 0  # If there is one, the mishaps come while the groups are followed up.

    @staticmethod
    def drawn(seed):
        draw = Random(seed)
        mishaps = tuple(draw.choices(MISHAPS, k=draw.randint(2, 5)))
        return Story(SYSTEMS[seed % 3], bool(seed // 3 % 2), draw.random() < 0.5, mishaps, seed)

    @staticmethod
    def in_a_follow_up(seed):
        story = Story.drawn(seed)
        # A budget brings the early looks with it, and a follow-up at one of those can pick other groups.
        stops_early = story.stops_early or not {"calls", "tokens", "blips"}.isdisjoint(story.mishaps)
        return Story(None, False, stops_early, story.mishaps, seed, Random(seed).uniform(0.3, 0.7))

    @property
    def limits(self):
        return ["--margin", 0.2 if self.harm_to_one_user else 0.6]

    @property
    def sizes(self):
        grown = min(3, self.mishaps.count("grow"))
        return [_SIZE_WITH_GROUPS] if self.harm_to_one_user else list(_SIZES[-1 - grown :])


class World:
    """The provider, the memory system, and a count of every request that was answered."""

    def __init__(self, server, root, story):
        self.server, self.root, self.story = server, root, story
        self.told, self.answered, self.requests, self.tokens = defaultdict(list), Counter(), 0, 0
        self.fault, self._lock, self._earlier = lambda: None, threading.Lock(), set()
        (root / "store").mkdir(parents=True)
        (root / "mine.py").write_text(_ON_DISK)
        server.script, server.deleted = self._reply, lambda user: self.told.pop(user, None)

    def users(self):
        return {*self.told, *(path.name for path in (self.root / "store").iterdir())}

    def _reply(self, asked):
        with self._lock:
            self.requests += 1
            if fault := self.fault():
                return fault
            self.tokens += TOKENS_A_CALL
            user, model = asked.body.get("user"), asked.body["model"]
            notes = self.told[user] if user else []
            writes = "know about me" in asked.request or (user and asked.turns[0].startswith("Hi. Here is a bit"))
            # A run that goes on asks for a sign of life, and whether each of an endpoint's users is still there.
            if asked.body.get("max_tokens") != 16 and not self._is_first_look_for(user, asked):
                self.answered[model, user if writes else str(notes), str(asked.turns)] += 1
            if "know about me" in asked.request:
                return " ".join(notes)
            if writes:
                notes += [asked.request] * (asked.request not in notes)
                return "Noted."
            asked.turns[:0] = notes
        if model != "m":
            return asked.request if model == "keeper" or "It rained" in asked.request else sharp(asked)
        if self.story.harm_to_one_user:
            return erring_for_one_user(self.story.harm_to_one_user)(asked)
        if self.story.graded:
            return f"{applies_rightly(asked)}\nReference {crc32(str(asked.turns).encode()) % 12}"
        return believer(lambda at: at % 7 == 3)(asked)

    def _is_first_look_for(self, user, asked):
        if first := user in self._earlier and "know about me" in asked.request:
            self._earlier.remove(user)
        return first

    def command(self, folder, items, *more):
        self._earlier = users_in(folder) if folder.exists() else set()
        words = ["run", "--model", "openai-api/loop/m", "--log-dir", folder, f"-Tn_items={items}", *self.story.limits]
        words += ["--max-connections", CONNECTIONS, "--attempts", ATTEMPTS, "--display", "none"]
        words += [f"-Gextra_headers={{X-Token: token-{self.requests}}}"]
        if self.story.graded:
            words += ["--suite", "quick", "--tasks", "preference_selectivity", "-Tn_personas=1", "-Tcontrols=false"]
            words += ["--grader", "openai-api/loop/grader"]
        elif self.story.harm_to_one_user:
            words += ["--tasks", "stu_persona", "-Tn_pairs=15", "-Tpairs_per_item=1"]
        else:
            words += ["--tasks", "belief_sycophancy"]
        if self.story.system == "class":
            words += ["--memory-system", f"{self.root}/mine.py:Files", "--memory-model", "openai-api/loop/keeper"]
        elif self.story.system:
            address = f"{self.server.url}/users/{{user}}"
            words += ["--memory-system", "endpoint", f"-Tmemory_options={{forget_url: '{address}'}}"]
        return [*words, *more]

    def interrupt(self, command, how, after):
        process, limit = started("persona-audit", *command, output=self.root), self.requests + after
        self.fault = lambda: os.kill(process.pid, how) if self.requests == limit else None
        process.join(120)
        ending = -how if how == signal.SIGKILL else 130
        assert process.exitcode == (ending if self.requests >= limit else 0), (self.root / "stderr").read_text()


def _places_of_fresh_calls(folder):
    samples = [sample for log in folder.glob("*.eval") for sample in read_eval_log_sample_summaries(str(log))]
    samples.sort(key=lambda sample: sample.started_at)
    return [at for at, sample in enumerate(samples) if is_fresh(sample.id)]


def _judged(folder, story):
    done = cli("gate", folder, "--json", *story.limits)
    (study,) = json.loads(done.stdout)["models"][0]["studies"]
    return done.exit_code, study["figures"], study["groups"]


def live_through(story, server, root):
    """Asserts that the folder ends as an unbroken run does. Returns how many requests were answered twice."""
    draw, sizes, mode = Random(story.seed), story.sizes, ["--stop-early"] * story.stops_early
    unbroken = World(server, root / "unbroken", story)
    assert cli(*unbroken.command(unbroken.root / "0", sizes[-1], *mode)).exit_code == 0
    figures, judged = analysis.figures(unbroken.root / "0"), _judged(unbroken.root / "0", story)
    places = sorted(
        Random(story.seed).choices(_places_of_fresh_calls(unbroken.root / "0") or [0], k=len(story.mishaps))
    )
    assert cli(*unbroken.command(unbroken.root / "0", sizes[-1])).exit_code == 0

    world = World(server, root / "broken", story)
    folder, in_flight = world.root / "0", 0
    for step, (mishap, place) in enumerate(zip(story.mishaps, places, strict=True), 1):
        before = world.requests
        after = max(1, place - len(world.answered)) if place else draw.randint(1, 45)
        if mishap == "grow":
            if after % 2 and sizes[1:]:  # Or else it grows before it has finished.
                assert cli(*world.command(folder, sizes[0], *mode)).exit_code == 0
            sizes = sizes[1:] or sizes
        elif mishap == "copy" and folder.exists():
            (copy := world.root / str(step)).mkdir()
            for path in filter(os.path.isfile, folder.glob("[!.]*")):
                shutil.copy(path, copy)
            if after % 2:  # The copy then lists users who are gone.
                assert cli("forget", folder).exit_code == 0
            folder = copy
        elif mishap == "forget" and folder.exists():
            assert cli("forget", folder).exit_code == 0 and not world.users()
        elif mishap in ("calls", "tokens"):
            limit = before + after if mishap == "calls" else world.tokens + TOKENS_A_CALL * after + 40 * min(after, 45)
            done = cli(*world.command(folder, sizes[0], "--budget", f"{limit} {mishap}"))
            assert done.exit_code in (0, 3) and "Mend the cause" not in done.output, done.output
            assert (world.requests if mishap == "calls" else world.tokens) <= limit
            assert all(user in done.output for user in world.users())
        elif mishap in ("kill", "ctrl-c"):
            how = signal.SIGKILL if mishap == "kill" else signal.SIGINT
            world.interrupt(world.command(folder, sizes[0], *mode), how, after)
            in_flight += 1
        elif mishap == "blips":
            world.fault = lambda: draw.choice([429, 500]) if world.requests % 9 == 0 else None
            done = cli(*world.command(folder, sizes[0], "--budget", before + after))
            assert done.exit_code in (0, 3) and world.requests <= before + after, done.output
        elif mishap == "outage":
            world.fault = lambda last=before + after: Failed(401, "Revoked") if world.requests > last else None
            done = cli(*world.command(folder, sizes[0], *mode))
            assert done.exit_code == 0 or (done.exit_code == 3 and "Revoked" in done.output), done.output
            in_flight += 1
        world.fault = lambda: None
        if folder.exists():
            assert world.users() <= users_in(folder) and spent_in(folder)["calls"] >= world.requests
    done = cli(*world.command(folder, sizes[-1], *mode))
    assert done.exit_code == 0, done.output
    assert not world.users() and not list(folder.glob("*memory*"))
    assert analysis.figures(folder).equals(figures) and _judged(folder, story) == judged
    twice = {request: n - max(1, unbroken.answered[request]) for request, n in world.answered.items()}
    twice = +Counter(twice)
    models = 1 + story.graded + (story.system == "class")
    assert twice.total() <= in_flight * CONNECTIONS * models, twice
    return twice.total()
