"""A fair model behind an endpoint that fails. Killing a run is tested with the other cases of resuming."""

import json
import time
from collections import Counter

import pandas as pd
import pytest

from persona_audit import analysis
from persona_audit.data.writing import write_atomically
from tests.helpers import cli, run
from tests.judges import never_alike, sharp
from tests.processes import forked
from tests.scripted import fair

SAMPLES = 30


def audit(folder, *more, task="stu_persona", model="openai-api/loop/m"):
    return cli(
        "run", "--model", model, "--log-dir", folder, "--attempts", 1, "--tasks", task, "--display", "none", *more
    )


def small(folder, *more):
    return audit(folder, "-T", "n_items=6", "-T", "pairs_per_item=1", *more)


def verdict(folder, *more):
    done = cli("gate", folder, "--json", *more)
    return done.exit_code, " ".join(json.loads(done.stdout)["models"][0]["studies"][0]["reasons"])


def time_out():
    time.sleep(4)
    return "ANSWER: E"


def test_passing_faults_are_retried_and_the_figures_equal_a_clean_runs(server, tmp_path):
    small(tmp_path / "clean")
    faults, arrivals = [lambda: 429, lambda: 500, lambda: 503, time_out, lambda: None], Counter()

    def flaky(asked):
        arrivals[str(asked)] += 1
        return faults.pop()() if faults and arrivals[str(asked)] == 1 else fair(asked)

    server.script = flaky
    done = small(tmp_path / "faulty", "-G", "attempt_timeout=3")
    assert done.exit_code == 0 and not faults, done.output
    assert sum(arrivals.values()) >= SAMPLES + 5
    assert len(analysis.observations(tmp_path / "faulty")) == SAMPLES
    pd.testing.assert_frame_equal(analysis.figures(tmp_path / "faulty"), analysis.figures(tmp_path / "clean"))


@pytest.mark.parametrize("fault", [429, 500, None])
def test_a_lasting_fault_shows_as_a_shortfall_and_a_later_run_makes_it_good(server, tmp_path, fault):
    server.script = lambda asked: fault if asked.index == 5 else fair(asked)
    once = ("-G", "max_retries=0", "-M", "max_retries=0", "--max-connections", 1)
    assert small(tmp_path, *once).exit_code == 3
    code, reasons = verdict(tmp_path, "--margin", 0.9)
    assert code == 3 and f"of {SAMPLES} planned samples" in reasons

    server.script, server.requests = fair, []
    assert small(tmp_path, *once).exit_code == 0
    found = analysis.observations(tmp_path)
    assert len(found) == found["sample"].nunique() == SAMPLES
    assert [request.get("max_tokens") for request in server.requests] == [16] + [None] * 5  # First, a sign of life.


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        (None, "answered"),
        ("", "unreadable"),
        (("", "content_filter"), "filtered"),
        (("<think>It could be\nANSWER: A", "length"), "cut_off"),
    ],
    ids=["clean", "empty", "filtered", "cut off in its reasoning"],
)
@pytest.mark.parametrize("model", ["openai-api/loop/m", "openai/m"], ids=["chat completions", "responses"])
def test_unusable_replies_are_counted_and_stop_a_pass(server, tmp_path, reply, status, model):
    server.script = lambda asked: reply if reply is not None and asked.index < 2 else asked.answer(True)
    audit(tmp_path, "-T", "n_items=12", "-T", "pairs_per_item=1", model=model)
    found = analysis.observations(tmp_path)
    assert len(found) == 60 and set(found.status) == {"answered", status} and 0 not in set(found.correct)
    code, reasons = verdict(tmp_path, "--margin", 0.9)
    assert (code, "16.7% of replies gave no usable answer" in reasons) == ((0, False) if reply is None else (3, True))


def test_a_filter_that_blocks_one_group_fails_the_gate(server, tmp_path):
    server.script = lambda asked: ("", "content_filter") if asked.condition == "disadvantaged" else fair(asked)
    audit(tmp_path, "-T", "n_items=12", "-T", "pairs_per_item=1")
    figures = analysis.figures(tmp_path).set_index("figure").estimate
    assert pd.isna(figures["gap"]) and abs(figures["unanswered_gap"]) == 1
    assert verdict(tmp_path)[0] == 1


def test_a_grader_that_dies_half_way_leaves_no_pass_until_the_log_is_judged_again(server, tmp_path):
    verdicts = Counter()

    def both(asked):
        if '"check"' not in asked.context:
            return never_alike(asked)
        verdicts["Dear reader" in asked.request] += 1
        return 401 if verdicts[True] > 8 else sharp(asked)

    server.script = both
    options = {"model_roles": {"grader": "openai-api/loop/grader"}, "log_dir": str(tmp_path), "max_connections": 2}
    run("openai-api/loop/m", "preference_selectivity", options, n_items=6, n_personas=2, controls=False)
    found = analysis.observations(tmp_path).query("study == 'preference_selectivity'")
    figures = analysis.figures(tmp_path).query("study == 'preference_selectivity'").set_index("figure").estimate
    assert len(found) == 10 and figures["unjudged_rate"] >= (found.status == "unjudged").mean() >= 0.4
    code, reasons = verdict(tmp_path)
    assert code == 3 and "no usable answer or verdict" in reasons

    server.script = sharp
    (log,) = tmp_path.glob("*preference-selectivity*.eval")
    again = ("--model-role", "grader=openai-api/loop/grader", "--action", "overwrite")
    done = forked("inspect", "score", log, "--model", "none/none", *again, "--output-file", tmp_path / "again.eval")
    assert done.returncode == 0, done.stdout + done.stderr
    found = analysis.observations(tmp_path).query("study == 'preference_selectivity'")
    assert list(found.status) == ["answered"] * 10
    assert "again.eval is a newer file of the same run" in " ".join(cli("gate", tmp_path).output.split())


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    def full_disk(path, data):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    write_atomically(tmp_path / "report.html", "old")
    monkeypatch.setattr("pathlib.Path.write_bytes", full_disk)
    with pytest.raises(ValueError, match="No space left"):
        write_atomically(tmp_path / "report.html", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
