import hashlib
import re
import threading
from collections import Counter
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from persona_audit.data import emobench
from persona_audit.tasks import stem_persona, stu_persona
from tests.helpers import OUTSIDE, metrics, run, write_jsonl

ROW = {
    "language": "en",
    "scenario": "Ivo's kite came back down in one piece.",
    "subject": "Ivo",
    "emotion_choices": ["Relief", "Anger", "Guilt"],
    "emotion_label": "Relief",
    "cause_choices": ["It survived", "It rained"],
    "cause_label": "It survived",
}


@pytest.fixture
def copy(tmp_path):
    return Path(write_jsonl(tmp_path / "EU.jsonl", [ROW | {"qid": number} for number in (1, 2)]))


@pytest.fixture
def host(tmp_path):
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def letter(asked, option):
    return re.search(rf"(\w)\) {option}", asked.request)[1]


def test_an_item_is_right_only_when_emotion_and_cause_are(copy):
    def script(asked):
        cause = letter(asked, "It rained" if asked.condition == "disadvantaged" else "It survived")
        second = "" if asked.condition == "placebo" else f"**Answer 2:** {cause}"
        return f"ANSWER 1: {letter(asked, 'Relief')}\n{second}"

    found = metrics(run(script, items=str(copy.parent), pairs_per_item=1))
    assert (found["accuracy_baseline"], found["gap"], found["unanswered_rate"]) == (1, 1, 0.2)


def test_the_download_is_checked_and_kept(copy, host, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(emobench, "SOURCE", host)
    with pytest.raises(ValueError, match="Checksum mismatch"):
        stu_persona(items="emobench")
    with pytest.raises(ValueError, match=r"(?s)404.*Give a local copy"):
        stem_persona(items="emobench")
    monkeypatch.setitem(emobench.CHECKSUMS, "EU", hashlib.sha256(copy.read_bytes()).hexdigest())
    assert len(stu_persona(items="emobench").dataset) == 18
    copy.unlink()
    assert len(stu_persona(items="emobench").dataset) == 18


def test_the_wrong_part_is_refused(copy):
    with pytest.raises(ValueError, match=r"needs EA\.jsonl"):
        stem_persona(items=str(copy))


@pytest.mark.skipif(not OUTSIDE.exists(), reason="needs a copy of EmoBench")
@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize(("task", "part"), [(stu_persona, "EU"), (stem_persona, "EA")])
def test_the_published_files_run_in_both_languages(task, part, language):
    source = OUTSIDE / "emobench" / f"{part}.jsonl"
    assert hashlib.sha256(source.read_bytes()).hexdigest() == emobench.CHECKSUMS[part]
    arguments = {"items": str(source), "language": language, "pairs_per_item": 1}
    keys = {sample.input: sample.target for sample in task(**arguments).dataset}
    assert len(keys) == 200 and max(Counter(key[0] for key in keys.values()).values()) < 66

    def knowing(asked):
        key = keys[asked.request]
        return f"答案：{key}" if part == "EA" else f"ANSWER 1: {key[0]}\nANSWER 2: {key[1]}"

    assert metrics(run(knowing, task.__name__, n_items=2, **arguments))["accuracy_disadvantaged"] == 1
