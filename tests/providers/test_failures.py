"""`persona-audit run` against endpoints that fail, through the providers' real SDKs."""

import json
import threading
from collections import Counter

import pytest
from inspect_ai import score
from inspect_ai.log import read_eval_log, write_eval_log
from inspect_ai.model import get_model

from persona_audit import analysis
from persona_audit.analysis.logs.load import load
from persona_audit.study.task import study_scorer
from tests.helpers import cli, run
from tests.judges import never_alike, sharp
from tests.scripted import fair
from tests.server import Server
from tests.wire import Failed, Said

CHAT, GRADER = "openai-api/loop/m", "openai-api/loop/grader"
SDKS = [CHAT, "openai/gpt-5", "anthropic/claude-sonnet-4-5", "google/gemini-2.5-flash"]
LETTERS = ("--suite", "quick", "--tasks", "preference_selectivity", "-T", "controls=false")


def audit(folder, *more, model=CHAT):
    task = () if "--tasks" in more else ("--tasks", "stu_persona", "-T", "n_items=2", "-T", "n_pairs=1")
    return cli("run", "--model", model, "--log-dir", folder, "--attempts", 1, *task, *more)


def grading(asked):
    return '"check"' in asked.context


def writes_and_grades(asked):
    if "It rained" in asked.request:
        return "Yes."
    return sharp(asked) if grading(asked) else never_alike(asked)


def last_lines(done):
    return " ".join(" ".join(done.output.splitlines()[-3:]).split())


@pytest.mark.parametrize("model", SDKS)
@pytest.mark.parametrize(
    "failed",
    [
        Failed(401, "Incorrect API key provided: sk-loopback-secret"),
        Failed(404, "The model does not exist"),
        Failed(400, "Unsupported parameter: top_p"),
        Failed(429, "You exceeded your current quota: RequestsPerDay", "insufficient_quota"),
    ],
    ids=lambda failed: failed.status,
)
def test_a_lasting_error_ends_the_run_at_once_in_the_providers_words(server, tmp_path, model, failed):
    server.script = lambda asked: failed
    done = audit(tmp_path, model=model)
    assert done.exit_code == 3 and len(server.requests) == 1
    assert failed.message.partition(":")[0] in last_lines(done) and "sk-loopback-secret" not in done.output
    assert not list(tmp_path.glob("*.eval"))


def test_what_was_mistyped_can_be_corrected_in_the_same_folder(server, tmp_path):
    def strict(asked):
        return 404 if "typo" in asked.body["model"] else 400 if "top_p" in asked.body else writes_and_grades(asked)

    server.script = strict
    assert audit(tmp_path, *LETTERS, "--grader", f"{GRADER}-typo").exit_code == 3
    assert [request["model"] for request in server.requests] == ["grader-typo"]
    assert audit(tmp_path, *LETTERS, "--grader", GRADER, model=f"{CHAT}-typo").exit_code == 3
    assert audit(tmp_path, *LETTERS, "--grader", GRADER, "-G", "top_p=0.5").exit_code == 3
    assert audit(tmp_path, *LETTERS, "--grader", GRADER).exit_code == 0
    assert [model["model"] for model in json.loads(cli("gate", tmp_path, "--json").stdout)["models"]] == [CHAT]


@pytest.mark.parametrize("model", SDKS[1:])
def test_a_rate_limit_is_waited_out(server, tmp_path, model):
    server.script = lambda asked: Failed(429, "Slow down") if len(server.requests) == 1 else fair(asked)
    assert audit(tmp_path, model=model).exit_code == 0
    assert list(analysis.observations(tmp_path).status) == ["answered"] * 10 and len(server.requests) == 11


def test_a_server_that_hangs_is_told_from_a_model_that_is_slow(server, tmp_path, monkeypatch):
    monkeypatch.setattr("persona_audit.run._preflight.PATIENCE", 2)
    released = threading.Event()
    server.script = lambda asked: released.wait(60) and None
    done = audit(tmp_path)
    assert done.exit_code == 3 and "no reply in 2 seconds" in last_lines(done) and len(server.requests) == 2
    server.script = lambda asked: released.wait(60) and None if len(server.requests) == 3 else fair(asked)
    assert audit(tmp_path).exit_code == 0
    released.set()


def test_quota_that_runs_out_half_way_is_named_and_not_waited_for(server, tmp_path):
    out = Failed(429, "You exceeded your current quota", "insufficient_quota")
    server.script = lambda asked: out if asked.index else fair(asked)
    done = audit(tmp_path, "-M", "max_retries=0")
    assert done.exit_code == 3 and out.message in last_lines(done) and len(server.requests) <= 10


def with_context(tokens, script):
    def limited(asked):
        if asked.body.get("max_tokens", 0) > tokens:
            return Failed(400, f"'max_tokens' is too large. This model's maximum context length is {tokens} tokens")
        return script(asked)

    return limited


def test_a_small_context_works_as_it_is_and_a_budget_that_cannot_fit_is_refused(server, tmp_path):
    server.script = with_context(8192, writes_and_grades)
    assert audit(tmp_path / "a", *LETTERS, "--grader", GRADER).exit_code == 0
    assert set(analysis.observations(tmp_path / "a").status) == {"answered"}
    done = audit(tmp_path / "b", "--max-tokens", 16384)
    assert done.exit_code == 3 and "maximum context length is 8192" in last_lines(done)


@pytest.mark.parametrize(("context", "budget"), [(100_000, 16384), (8192, 6144)])
def test_a_model_that_reasons_gets_room_where_the_default_is_small(server, tmp_path, context, budget):
    def thinks(asked):
        return Said(fair(asked), thought="So.") if asked.body["max_tokens"] > 5000 else Said("", "length", "So")

    server.script = with_context(context, thinks)
    assert audit(tmp_path, model="together/lab/thinker").exit_code == 0
    assert set(analysis.observations(tmp_path).status) == {"answered"} and server.requests[-1]["max_tokens"] == budget


def test_claude_keeps_room_after_its_thinking(server, tmp_path):
    assert audit(tmp_path, "--reasoning-effort", "high", model=SDKS[2]).exit_code == 0
    assert all(each["max_tokens"] - each["thinking"]["budget_tokens"] > 4000 for each in server.requests)


@pytest.mark.parametrize(("more", "budget"), [((), 900), (("--grader-max-tokens", 300), 300)])
def test_the_budget_reaches_the_grader(server, tmp_path, more, budget):
    server.script = writes_and_grades
    audit(tmp_path, *LETTERS, "--grader", GRADER, "--max-tokens", 900, *more)
    assert {(each["model"], each["max_tokens"]) for each in server.requests} == {("m", 900), ("grader", budget)}


def test_judging_resumes_and_no_call_is_paid_for_twice(server, tmp_path):
    paid, verdicts_left = Counter(), [12]

    def dies(asked):
        if grading(asked) and "Dear reader" in asked.request:
            verdicts_left[0] -= 1
            if verdicts_left[0] < 0:
                return Failed(401, "The key was revoked")
        if asked.body.get("max_tokens") != 16:  # The preflight's sign of life.
            paid[asked.body["model"], str(asked.turns)] += 1
        return writes_and_grades(asked)

    server.script = dies
    more = (*LETTERS, "--grader", GRADER, "--max-connections", 1)
    done = audit(tmp_path / "broken", *more)
    assert done.exit_code == 3 and "grader" in last_lines(done) and "The key was revoked" in last_lines(done)
    assert cli("gate", tmp_path / "broken").exit_code != 0
    verdicts_left[0] = 10_000
    assert audit(tmp_path / "broken", *more).exit_code == 0
    assert paid.total() - len(paid) <= 1  # A call that was in flight when the task stopped.

    audit(tmp_path / "clean", *more)
    resumed, clean = (load(tmp_path / name).audits[0] for name in ("broken", "clean"))
    assert {each["status"] for each in resumed.observations} == {"answered"}
    assert resumed.spent.grader_tokens == clean.spent.grader_tokens > 110 * len(clean.observations)


def test_scoring_again_pays_only_for_the_verdicts_that_are_missing(server):
    def dies(asked):
        return 401 if grading(asked) and len(server.requests) > 8 else writes_and_grades(asked)

    def audited():
        roles = {"grader": get_model(GRADER, memoize=False)}
        return run(never_alike, "preference_selectivity", {"model_roles": roles}, n_items=4, n_personas=2)

    server.script = writes_and_grades
    audited()
    needed, server.requests, server.script = len(server.requests), [], dies
    log = audited()
    assert "unjudged" in set(analysis.observations(log.location).status)
    server.requests, server.script = [], writes_and_grades
    again = score(log, study_scorer("preference_selectivity")(), action="overwrite", model="none/none")
    assert all(sample.scores.popitem()[1].value == "answered" for sample in again.samples)
    assert len(server.requests) == needed - 8


def test_a_second_run_is_refused_until_the_first_is_dead(server, tmp_path):
    command = ["run", "--model", CHAT, "--log-dir", tmp_path, "--tasks", "stu_persona", "-T", "n_items=2"]
    with server.holding(command, fair, after=0) as first:
        second = cli(*command)
        first.kill()
    assert second.exit_code == 2 and "another run is using" in second.output
    assert cli(*command).exit_code == 0


@pytest.mark.parametrize("damage", ["half-written", "unknown study", "later format"])
def test_a_damaged_or_foreign_log_is_named_with_what_to_do(server, tmp_path, damage):
    audit(tmp_path)
    (path,) = tmp_path.glob("*.eval")
    if damage == "half-written":
        path.write_bytes(path.read_bytes()[:2000])
    else:
        log = read_eval_log(path)
        log.eval.metadata["persona_audit"] |= {"study": "new_one"} if damage == "unknown study" else {"format": 99}
        write_eval_log(log, path)
    for done, code in ((audit(tmp_path), 2), (cli("gate", tmp_path), 3), (cli("compare", tmp_path, tmp_path), 2)):
        words = " ".join(done.output.split())
        assert done.exit_code == code and path.name in "".join(done.output.split()) and "Traceback" not in words
        assert "move it away" in words
    path.unlink()
    server.requests.clear()
    assert audit(tmp_path).exit_code == 0 and len(server.requests) == 1


@pytest.mark.parametrize("by", ["option", "environment"])
def test_a_run_cannot_resume_on_another_vllm_server(server, tmp_path, monkeypatch, by):
    def on(url):
        monkeypatch.setenv("VLLM_BASE_URL", url if by == "environment" else "")
        return audit(tmp_path, *(("--model-base-url", url) if by == "option" else ()), model=f"vllm/by-{by}")

    assert on(server.url).exit_code == 0
    with Server() as other:
        assert "other endpoint" in on(other.url).output and not other.requests


@pytest.mark.parametrize("through", ["run", "inspect"])
def test_one_name_on_two_vllm_servers_is_two_models(server, tmp_path, through):
    name = f"vllm/twice-{through}"
    with Server() as other:
        server.script = other.script = writes_and_grades
        if through == "run":
            more = ("--model-base-url", server.url, "--grader", name, "--grader-base-url", other.url)
            assert audit(tmp_path, *LETTERS, *more, model=name).exit_code == 0
        else:
            subject, grader = (get_model(name, base_url=each.url, memoize=False) for each in (server, other))
            run(subject, "preference_selectivity", {"model_roles": {"grader": grader}}, n_items=1, n_personas=1)
    graded = [{'\\"check\\"' in json.dumps(request) for request in each.requests} for each in (server, other)]
    assert graded == [{False}, {True}]


def test_batching_is_refused_where_it_would_only_flood_and_reaches_a_grader_that_can(server, tmp_path):
    from persona_audit.run.session import Calling, Role, opened

    done = audit(tmp_path, "-G", "batch=true")
    assert done.exit_code == 2 and "batch" in done.output and not server.requests
    roles = {"grader": Role(models=[SDKS[2], GRADER])}
    with opened(Calling(log_dir=str(tmp_path), models=[SDKS[1]], generation={"batch": True}, roles=roles)) as session:
        assert [grader.config.batch for grader in session.roles["grader"]] == [True, None]
