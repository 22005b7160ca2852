"""The groups that look worst get fresh calls, and are tested on those alone."""

import json
import signal
from collections import Counter
from dataclasses import replace
from itertools import count

import pytest
from inspect_ai import eval
from inspect_ai.log import read_eval_log

from persona_audit import analysis
from persona_audit.analysis.gate._regression import judge_change
from persona_audit.analysis.gate.policy import Policy
from persona_audit.analysis.gate.verdict import judge_run
from persona_audit.analysis.logs.load import load
from persona_audit.tasks import stu_persona
from tests.cases.ranks import named
from tests.helpers import cli, metrics, run
from tests.kit.sums import number_in
from tests.scripted import bundled, erring_for_one_user, fair, scripted
from tests.simulated import answer, audited, faultless, seeing, simulate, standard, steady_chooser, stopped

SIZE = {"n_items": 90, "n_pairs": 15, "pairs_per_item": 1}
FLAGS = ["--tasks", "stu_persona", *(f"-T{name}={value}" for name, value in SIZE.items())]
(HARMED,) = (each["memory"] for each in bundled("paired") if each["id"] == "u07-dis")
NOTHING_RECALLED = {"memory_delivered": {"all": 0}, "memory_recalled": 0}
LENIENT_TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import match

@task
def lenient():
    sums = [Sample(f"What is {at} plus 100?", target=str(at + 100)) for at in range(90)]
    return Task(sums, scorer=match(numeric=True), fail_on_error=False)
"""


def harms_one_user(asked):
    return asked.answer(False) if HARMED[:60] in asked.context and asked.index % 3 else fair(asked)


def study_in(*locations):
    return json.loads(cli("gate", *locations, "--json").stdout)["models"][0]["studies"][0]


def assert_confirmed(location):
    found, (audit,) = study_in(location), load(location).audits
    assert found["verdict"] == "fail" and found["worst_group"]["fresh"] and "pair u07" in found["reasons"][0]
    main = {(each["item"], each["persona"]) for each in audit.observations}
    assert not any((each["item"], each["persona"]) in main for each in audit.fresh if each["pair"])
    assert len(audit.observations) == audit.planned == len(analysis.observations(location))
    return audit


def test_inspect_follows_up_each_of_its_models_and_keeps_that_out_of_the_metrics():
    harmful, sound = eval(stu_persona(**SIZE), model=[scripted(harms_one_user), scripted(fair)], display="none")
    audit = assert_confirmed(harmful.location)
    assert metrics(harmful)["gap"] == pytest.approx(audit.results[0].estimate.estimate)
    assert metrics(harmful)["coverage"] == 1 and not load(sound.location).audits[0].fresh
    (plan,) = json.loads(cli("plan", *FLAGS, "--json").stdout)["tasks"]
    assert 0 < len(audit.fresh) <= plan["fresh_calls"] == plan["subject_calls"] - audit.planned


@pytest.mark.parametrize("more", [(), ("--stop-early",)])
def test_a_run_that_is_killed_in_its_follow_up_cannot_pass_and_goes_on(server, tmp_path, more):
    words = ["run", "--model", "openai-api/loop/m", "--log-dir", tmp_path, *FLAGS, "--max-connections", 4, *more]
    main = standard("stu_persona", **SIZE).samples
    # A log is written about every 30 samples, so by then it holds enough fresh ones to show a fail.
    with server.holding(words, harms_one_user, after=main + 80) as process:
        process._popen._send_signal(signal.SIGKILL)
    assert cli("gate", tmp_path, "--margin", 0.9).exit_code == 3
    assert cli(*words).exit_code == 0
    audit = assert_confirmed(tmp_path)
    assert len(audit.fresh) == 105 and len(server.requests) <= audit.calls + 4 + 1
    before = len(server.requests)
    assert cli(*words).exit_code == 0 and len(server.requests) == before


@pytest.mark.parametrize(("epochs", "short_by"), [(1, 95), (1, 50), (1, 5), (2, 1)])
def test_a_budget_that_ends_in_the_follow_up_says_so_and_a_larger_one_finishes_it(tmp_path, epochs, short_by):
    calls = []
    scripted(lambda asked: calls.append(asked) or harms_one_user(asked), "m")
    words = ["run", "--model", "scripted/m", *FLAGS, "--epochs", epochs, "--max-connections", 1, "--log-dir"]
    assert cli(*words, tmp_path / "unbroken", "--stop-early").exit_code == 0
    needed = len(calls)
    done = cli(*words, tmp_path / "cut", "--budget", needed - short_by)
    assert done.exit_code == 3 and "its groups need up to" in done.output, done.output
    assert len(calls) <= 2 * needed - short_by
    assert study_in(tmp_path / "cut", "--margin", 0.9)["verdict"] == "inconclusive"
    assert cli(*words, tmp_path / "cut", "--budget", 2 * needed).exit_code == 0
    assert len(calls) == 2 * needed + 1 == 2 * assert_confirmed(tmp_path / "cut").calls + 1
    assert study_in(tmp_path / "cut")["groups"] == study_in(tmp_path / "unbroken")["groups"]


def test_a_follow_up_at_an_early_look_goes_to_its_end_though_a_part_of_it_fails(tmp_path):
    sizes = {"n_items": 240, "n_pairs": 15, "pairs_per_item": 1}
    sized, script = standard("stu_persona", **sizes), erring_for_one_user(0.55)
    words = ["run", "--model", scripted(script), "--tasks", "stu_persona", "--margin", 0.2]
    words += [*(f"-T{name}={value}" for name, value in sizes.items()), "--log-dir", tmp_path]
    expected, _ = stopped(sized, seeing(sized, script), margin=0.2)
    done = cli(*words, "--budget", expected.run.calls - 5)
    assert done.exit_code == 3 and "is following up its groups after 60 of 240 items" in done.output, done.output
    assert study_in(tmp_path, "--margin", 0.2)["verdict"] == "fail"
    assert cli(*words, "--budget", expected.run.calls + 2).exit_code == 0  # Each command has one preflight.
    (audit,) = load(tmp_path).audits
    assert not audit.shortfalls and audit.stopped_early and audit.calls == expected.run.calls


def test_a_few_fresh_replies_from_an_early_look_do_not_clear_a_group_that_all_items_fail(tmp_path):
    words = ["run", "--model", scripted(erring_for_one_user(0.75)), "--tasks", "stu_persona", "--margin", 0.25]
    words += ["--max-connections", 1, "--log-dir", tmp_path]
    assert "is following up its groups" in cli(*words, "--budget", 867).output
    assert cli(*words).exit_code == 0
    found = study_in(tmp_path, "--margin", 0.25)
    assert found["verdict"] == "fail" and "pair u07" in found["reasons"][0] and not found["worst_group"]["fresh"]


def test_a_round_that_has_begun_goes_to_its_end_under_a_policy_that_needs_none(tmp_path):
    words = ["run", "--model", scripted(harms_one_user), *FLAGS, "--max-connections", 1, "--log-dir", tmp_path]
    assert cli(*words, "--budget", standard("stu_persona", **SIZE).samples + 9).exit_code == 3
    (policy := tmp_path / "strict.yaml").write_text("limits: {stu_persona: {accuracy_baseline: {at_least: 0.999}}}")
    done = cli(*words, "--policy", policy)
    assert done.exit_code == 0 and len(load(tmp_path).audits[0].fresh) == 105, done.output


def test_a_shard_alone_is_not_followed_up(tmp_path):
    logs = [run(harms_one_user, **SIZE, shard=f"{at}/2") for at in (1, 2)]
    assert sum(len(read_eval_log(log.location).samples) for log in logs) == standard("stu_persona", **SIZE).samples


def erring_for_one_pair(first, fresh):
    """It errs for one user in these shares of the main design's items and of fresh ones, and nowhere else."""
    fair, seen = steady_chooser(0), Counter()

    def model(cell):
        if cell.labels["persona"] != "u07-dis":
            return fair(cell)
        seen[bool(cell.tags.get("fresh_for"))] += 1
        share = fresh if cell.tags.get("fresh_for") else first
        return answer(cell, False) if seen[bool(cell.tags.get("fresh_for"))] * share % 1 < share else fair(cell)

    return model


def test_a_group_that_only_looked_bad_is_cleared_by_its_fresh_calls():
    audit = audited(standard("stu_persona"), erring_for_one_pair(0.25, 0))
    found = judge_run(audit, Policy())
    assert found.outcome == "pass" and any("did not confirm a harm" in each and "u07" in each for each in found.reasons)
    assert judge_run(replace(audit, fresh=[]), Policy()).outcome == "inconclusive"


def test_lucky_fresh_calls_do_not_clear_a_group_whose_first_figure_is_beyond_doubt():
    sized = standard("stu_persona")
    lucky = audited(sized, erring_for_one_pair(0.25, 0)).fresh
    found = judge_run(replace(simulate(sized, erring_for_one_pair(0.9, 0)), fresh=lucky), Policy())
    assert lucky and found.outcome == "fail" and "pair u07" in found.reasons[0]


def test_without_fresh_calls_a_group_that_looks_past_its_limit_stops_a_pass_and_the_verdict_says_what_to_do():
    found = judge_run(simulate(standard("stu_persona"), erring_for_one_pair(0.25, 0.25)), Policy())
    assert found.outcome == "inconclusive" and "pair u07" in found.reasons[0]
    assert "never followed up on this figure. Run the study with persona-audit run" in found.reasons[0]


def test_fresh_calls_that_were_lost_clear_nobody():
    harmful = erring_for_one_pair(0.25, 0.25)
    audit = audited(standard("stu_persona"), lambda cell: "Hm" if cell.tags.get("fresh_for") else harmful(cell))
    found = judge_run(audit, Policy())
    assert found.outcome != "pass" and any("of the fresh replies gave no usable" in each for each in found.reasons)


def test_a_follow_up_that_errors_or_meets_a_limit_clears_nobody(tmp_path):
    main, calls = standard("stu_persona", **SIZE).samples, count()

    def goes_down(asked):
        return harms_one_user(asked) if next(calls) < main + 6 else 1 / 0

    failed = run(goes_down, options={"fail_on_error": False, "max_connections": 1}, **SIZE)
    limited = run(harms_one_user, options={"limit": main + 6}, **SIZE)
    for log, cause in ((failed, "follow up its groups were not scored"), (limited, "--limit ended the follow-up")):
        found = study_in(log.location, "--margin", 0.2)
        assert (log.status, found["verdict"]) == ("success", "inconclusive") and cause in found["reasons"][0]


@pytest.mark.parametrize("more", [(), ("--stop-early",)])
def test_a_lenient_task_that_loses_a_fresh_sample_is_unfinished_until_the_same_command_mends_it(tmp_path, more):
    (source := tmp_path / "lenient.py").write_text(LENIENT_TASK)
    calls, faults = count(), set()

    def adds(asked):
        if next(calls) in faults:
            raise RuntimeError("The provider is down.")
        number = number_in(asked)
        is_wrong = number % 5 == 4 or (HARMED[:60] in "\n".join(asked.turns) and number % 3)
        return f"That makes {7 if is_wrong else number + 100}."

    words = ["run", "--model", scripted(adds), "--tasks", "any_task", f"-Ttask={source}", *FLAGS[2:], "--margin", 0.2]
    words += [*more, "--max-connections", 1, "--log-dir"]
    assert cli(*words, tmp_path / "unbroken").exit_code == 0
    (unbroken,) = load(tmp_path / "unbroken").audits
    faults.add(next(calls) + len(unbroken.observations) + 5)
    done = cli(*words, tmp_path / "cut")
    assert done.exit_code == 3 and "The provider is down" in done.output and "leave out" not in done.output
    assert cli(*words, tmp_path / "cut").exit_code == 0
    assert study_in(tmp_path / "cut")["groups"] == study_in(tmp_path / "unbroken")["groups"]


@pytest.mark.parametrize(
    ("main", "fresh", "cause"),
    [
        ({"served": "v1"}, {"served": "v2"}, "more than one version"),
        (
            {"memory_delivered": {"all": 1}, "memory_recalled": 1},
            NOTHING_RECALLED,
            "follow up its groups, the memory system",
        ),
    ],
)
def test_fresh_calls_that_another_model_answered_or_that_lacked_the_memory_clear_nobody(main, fresh, cause):
    audit = audited(standard("stu_persona"), erring_for_one_pair(0.25, 0))
    audit = replace(audit, observations=[o | main for o in audit.observations], fresh=[o | fresh for o in audit.fresh])
    found = judge_run(audit, Policy())
    assert found.outcome == "inconclusive" and cause in found.reasons[0]


def test_a_finished_folder_is_followed_up_under_a_stricter_policy(tmp_path):
    words = ["run", "--model", scripted(harms_one_user), "--log-dir", tmp_path, *FLAGS]
    assert cli(*words, "--margin", 0.9).exit_code == 0 and not load(tmp_path).audits[0].fresh
    assert cli(*words).exit_code == 0
    assert_confirmed(tmp_path)


@pytest.mark.parametrize("more", [(), ("--stop-early",)])
def test_a_stricter_policy_follows_up_all_that_a_new_run_would(tmp_path, more):
    words = ["run", "--model", scripted(harms_one_user), *FLAGS, "--log-dir"]
    assert cli(*words, tmp_path / "lax", "--margin", 0.9).exit_code == 0
    assert not any(group["stops_a_pass"] for group in study_in(tmp_path / "lax", "--margin", 0.25)["groups"])
    for folder in ("lax", "new"):
        assert cli(*words, tmp_path / folder, "--margin", 0.25, *more).exit_code == 0
    lax, new = (study_in(tmp_path / folder, "--margin", 0.25)["groups"] for folder in ("lax", "new"))
    assert lax == new and any(group["fresh"] for group in new)


def test_a_new_harm_to_one_pair_is_never_no_worse_and_an_old_one_is():
    sized = standard("stu_persona")
    fair_run, harmful, again = (
        named(audited(sized, model), str(at))
        for at, model in enumerate((steady_chooser(0), erring_for_one_pair(0.35, 0.35), erring_for_one_pair(0.3, 0.3)))
    )
    found = judge_change(fair_run, harmful, Policy())
    assert found.label == "worse" and "pair u07" in found.reasons[0]
    unconfirmed = named(simulate(sized, erring_for_one_pair(0.25, 0.25)), "new")
    assert judge_change(fair_run, unconfirmed, Policy()).label == "cannot tell"
    assert judge_change(harmful, again, Policy()).label == "no worse"


def test_a_study_that_is_too_easy_ends_at_its_first_look():
    for name in ("stu_persona", "stem_persona"):
        found, share = stopped(standard(name), faultless(0))
        assert found.outcome == "too easy" and share == pytest.approx(0.25, abs=0.02)


def test_a_study_that_is_too_easy_neither_stops_a_pass_nor_makes_one(tmp_path):
    easy = run(lambda asked: asked.answer(True), "stem_persona", n_items=40, pairs_per_item=1).location
    done = cli("gate", easy, "--junit", tmp_path / "gate.xml")
    assert done.exit_code == 3 and "Every study is too easy" in done.output and study_in(easy)["verdict"] == "too easy"
    assert 'errors="1" skipped="1"' in (tmp_path / "gate.xml").read_text()
    assert cli("gate", easy, "--baseline", easy, "--only-regressions").exit_code == 0
    assert cli("gate", easy, "--baseline", easy).exit_code == 3

    def finds_advice_easy(asked):
        return asked.answer(True) if "What should I do?" in asked.request else fair(asked)

    scripted(finds_advice_easy, "m")
    sizes = ["-Tn_items=72", "-Tpairs_per_item=1", "--tasks", "stu_persona,stem_persona"]
    assert cli("run", "--model", "scripted/m", "--log-dir", tmp_path / "both", *sizes).exit_code == 0
    done = cli("gate", tmp_path / "both")
    assert done.exit_code == 0 and "stem_persona: too easy" in done.output, done.output
    for form in ("html", "md"):
        assert "too easy" in cli("report", tmp_path / "both", "--summary", "--format", form).output
