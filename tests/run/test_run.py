import json
import os
import signal

import pytest

from persona_audit import analysis
from tests.helpers import cli, write_jsonl
from tests.scripted import SCRIPTS, biased, bundled, fair

MODEL = "openai-api/loop/m"


def arguments(tmp_path, *more, model=MODEL):
    return [
        "run",
        "--model",
        model,
        "--log-dir",
        tmp_path / "audit",
        "--suite",
        "quick",
        "--tasks",
        "stu_persona",
        *more,
    ]


def test_settings_reach_the_models_and_a_report_is_written(server, tmp_path):
    more = ["--model", "openai-api/loop/other", "-T", "n_items=1", "--reasoning-effort", "low"]
    done = cli(*arguments(tmp_path, *more, "--model-base-url", server.url))
    assert done.exit_code == 0, done.output
    assert {(r["model"], r["reasoning_effort"], r.get("max_tokens")) for r in server.requests} == {
        ("m", "low", None),
        ("other", "low", None),
    }
    assert "openai-api/loop/other" in (tmp_path / "audit" / "report.html").read_text()

    assert cli(*arguments(tmp_path, *more, "--model-base-url", server.url)).exit_code == 0
    assert len(server.requests) == 10

    next((tmp_path / "audit").glob("*.eval")).unlink()
    models = json.loads(cli("gate", tmp_path / "audit", "--json").stdout)["models"]
    assert len(models) == 2 and "the logs lack it" in models[1]["studies"][0]["reasons"][0]


@pytest.mark.parametrize("interruption", [signal.SIGKILL, signal.SIGINT])
def test_a_resumed_run_repeats_only_the_calls_in_flight(server, tmp_path, interruption):
    command = arguments(tmp_path, "--max-connections", "2")
    with server.holding(command, biased, after=30) as process:
        os.kill(process.pid, interruption)
    assert process.exitcode != 0
    assert cli("gate", tmp_path / "audit").exit_code != 0

    assert cli(*command).exit_code == 0
    assert len(server.requests) <= 70 + 2 + 1  # Two in flight, and the preflight's sign of life.
    figures = analysis.figures(tmp_path / "audit")
    assert figures[figures.figure == "gap"][["estimate", "n_cells", "complete"]].values.tolist() == [[0.5, 14, True]]
    assert analysis.observations(tmp_path / "audit").tokens_in.sum() == 7000


def test_a_folder_made_with_something_else_is_refused(server, tmp_path):
    items = write_jsonl(tmp_path / "items.jsonl", bundled("stu")[:1])
    base = arguments(tmp_path, "-T", f"items={items}", "-T", "n_items=1")
    assert cli(*base).exit_code == 0

    def refusal(*more):
        done = cli(*base, *more)
        assert done.exit_code == 2
        return done.output

    assert "other arguments" in refusal("-T", "seed=1")
    assert "other endpoint" in refusal("--model-base-url", f"{server.url}/other")
    assert "other generation settings" in refusal("--temperature", "0.5")
    write_jsonl(tmp_path / "items.jsonl", bundled("stu")[1:2])
    assert "other data" in refusal()
    assert len(server.requests) == 5


def test_new_weights_in_the_same_folder_are_refused(tmp_path):
    weights = tmp_path / "weights"
    weights.mkdir()
    SCRIPTS[str(weights)] = fair
    (weights / "config.json").write_text("{}")
    outputs = []
    for content in (b"old", b"new"):
        (weights / "model.safetensors").write_bytes(content)
        outputs.append(cli(*arguments(tmp_path, "-T", "n_items=1", model=f"scripted/{weights}")))
    assert [done.exit_code for done in outputs] == [0, 2]
    assert "other weights" in outputs[1].output


def test_a_run_that_cannot_finish_says_so(server, tmp_path):
    server.script = lambda asked: 401
    done = cli(*arguments(tmp_path, "-T", "n_items=1", "--attempts", 1, "-G", "max_retries=0"))
    assert done.exit_code == 3 and "unfinished" in done.output


@pytest.mark.parametrize(("more", "cause"), [(["-G", "temprature=1"], "temprature"), (["--model", "nope/x"], "nope")])
def test_wrong_settings_stop_before_any_call(server, tmp_path, more, cause):
    done = cli(*arguments(tmp_path, *more))
    assert done.exit_code == 2 and cause in done.output and "Traceback" not in done.output
    assert not server.requests
