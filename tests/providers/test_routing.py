"""Two deployments behind one name and address, which only a header chooses between, are two models."""

import json
import shutil
import zipfile
from uuid import uuid4

import pytest
from inspect_ai.model import GenerateConfig, get_model

from persona_audit.analysis.logs.load import load
from persona_audit.scorers.models import grader_hash
from tests.helpers import ROOT, cli, run, users_in
from tests.processes import forked
from tests.providers.test_secrets import CHAT, SIZES, SMALL, audit, failing_after, written
from tests.wire import Failed

HEADER = "azureml-model-deployment"
PLACES = ["-Gextra_headers", "-Mdefault_headers"]


def routed(folder, name, place=PLACES[0], header=HEADER):
    return audit(folder, f"{place}={{{header}: {name}, X-Provider-Key: {uuid4()}}}")


@pytest.mark.parametrize("place", PLACES)
def test_a_folder_is_held_to_its_route(server, tmp_path, place):
    assert routed(tmp_path, "blue-llama", place).exit_code == routed(tmp_path, "blue-llama", place).exit_code == 0
    refusal = " ".join(routed(tmp_path, "green-qwen", place).output.split())
    assert "was made with other headers that choose the model" in refusal
    assert audit(tmp_path).exit_code == 2 and "blue-llama" not in written(tmp_path)


def test_a_folder_is_held_to_a_route_that_its_sdk_takes_from_the_environment(server, tmp_path, monkeypatch):
    def exit_code(name):
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"{HEADER}: {name}")
        return audit(tmp_path).exit_code

    assert [exit_code(name) for name in ("blue-llama", "blue-llama", "green-qwen")] == [0, 0, 2]


def test_of_a_header_that_is_given_twice_the_one_that_is_sent_counts(server, tmp_path):
    def exit_code(*names):
        given = (f"{place}={{{HEADER}: {name}}}" for place, name in zip(PLACES, names, strict=True))
        return audit(tmp_path, *given).exit_code

    assert [exit_code("blue", "green"), exit_code("blue", "red"), exit_code("green", "blue")] == [0, 0, 2]


@pytest.mark.parametrize("more", [(), ("--stop-early",)])
@pytest.mark.parametrize("place", PLACES)
def test_an_endpoints_users_are_removed_from_the_deployment_that_holds_them(server, tmp_path, place, more):
    server.script = lambda asked: "ANSWER: A"
    forget_url = f"-Tmemory_options={{forget_url: '{server.root}/users/{{user}}'}}"
    words = (f"{place}={{{HEADER}: blue-llama}}", "--memory-system", "endpoint", forget_url, "--max-connections", 1)
    failing_after(server, 6, Failed(403, "Revoked"))
    assert audit(tmp_path, *words).exit_code == 3 and (left := users_in(tmp_path))
    for other in ((), (f"-Mdefault_headers={{{HEADER}: green-qwen}}",)):
        done = cli("forget", tmp_path, forget_url, *other)
        assert done.exit_code == 3 and "a header chose its deployment" in done.output and users_in(tmp_path) == left
    assert cli("forget", tmp_path, forget_url, f"-Mdefault_headers={{{HEADER}: blue-llama}}").exit_code == 0
    server.script, removed = lambda asked: "ANSWER: A", len(server.headers_of_deletes)
    assert audit(tmp_path, *words, *more).exit_code == 0 and not users_in(tmp_path)
    assert 0 < removed < len(server.headers_of_deletes) and "blue-llama" not in written(tmp_path)
    assert {(each[HEADER], each["Content-Type"]) for each in server.headers_of_deletes} == {("blue-llama", None)}


def test_users_that_a_finished_run_could_not_remove_are_later_removed_by_their_route(server, tmp_path):
    server.script, server.deleted = (lambda asked: "ANSWER: A"), lambda user: 1 / 0
    words = [f"{PLACES[0]}={{{HEADER}: blue-llama}}", "--memory-system", "endpoint"]
    words += [f"-Tmemory_options={{forget_url: '{server.root}/users/{{user}}'}}"]
    audit(tmp_path, *words)
    assert users_in(tmp_path)
    server.deleted, sent = (lambda user: None), len(server.requests)
    assert audit(tmp_path, *words).exit_code == 0 and not users_in(tmp_path) and len(server.requests) == sent
    assert {each[HEADER] for each in server.headers_of_deletes} == {"blue-llama"}


@pytest.mark.parametrize("more", [(), ("--stop-early",)])
@pytest.mark.parametrize("below", [(), ("--budget", 9)])
def test_a_folder_takes_nothing_from_another_model_of_its_name_in_a_folder_below(server, tmp_path, below, more):
    def answering(letter, folder, *words):
        server.script = lambda asked: f"ANSWER: {letter}"
        return audit(folder, "-Tn_items=3", f"-Gextra_headers={{{HEADER}: {letter}}}", *words).exit_code

    assert answering("A", tmp_path, "--budget", 5) == 3
    answering("B", tmp_path / "other", *below)
    assert answering("A", tmp_path, *more) == 0
    own, other = sorted(load(tmp_path).runs, key=lambda run: "other" in run.logs[0].split("/"))
    assert not own.shortfalls and {each.reply for each in own.quotes(own.observations)} == {"ANSWER: A"}
    assert {each.reply for each in other.quotes(other.observations)} == {"ANSWER: B"}


def test_a_copy_in_a_folder_below_is_left_as_it_was(server, tmp_path_factory, tmp_path):
    assert audit(tmp_path, "-Tn_items=3", "--budget", 5).exit_code == 3
    copy = shutil.move(shutil.copytree(tmp_path, tmp_path_factory.mktemp("copy") / "backup"), tmp_path / "backup")
    before = written(copy)
    assert audit(tmp_path, "-Tn_items=3").exit_code == 0 and written(copy) == before
    assert not load(list(tmp_path.glob("*.eval"))).runs[0].shortfalls


def test_a_folder_is_held_to_its_readers_route(server, tmp_path):
    server.script = lambda asked: "ANSWER: A"

    def read_by(name):
        return audit(tmp_path, "--reader", "openai-api/loop/r", f"--reader-option=default_headers={{{HEADER}: {name}}}")

    assert [read_by(name).exit_code for name in ("blue-llama", "blue-llama", "green-qwen")] == [0, 0, 2]


def test_a_grader_with_a_route_can_join_a_folder(server, tmp_path):
    grader = ("--grader", "openai-api/loop/g", "--grader-option", "default_headers={x-portkey-provider: anthropic}")
    assert audit(tmp_path).exit_code == audit(tmp_path, *grader).exit_code == 0


@pytest.mark.parametrize("header", [HEADER, "x-portkey-virtual-key"])
@pytest.mark.parametrize("place", PLACES)
def test_two_routes_are_two_models_in_one_report(server, tmp_path, place, header):
    for name, letter in (("blue-llama", "A"), ("green-qwen", "B")):
        server.script = lambda asked, letter=letter: f"ANSWER: {letter}"
        routed(tmp_path / letter, name, place, header)
    one, other = load([str(tmp_path)]).runs
    assert one.model_id != other.model_id and one.subject != other.subject
    assert cli("report", tmp_path, "-o", tmp_path / "report.html").exit_code == 0
    assert all(f"route=its own #{at}" in (tmp_path / "report.html").read_text() for at in (1, 2))
    assert "blue-llama" not in written(tmp_path)


def test_one_route_is_one_model_wherever_it_is_given_and_whatever_the_key(server, tmp_path):
    routed(tmp_path / "a", "blue-llama", PLACES[0])
    routed(tmp_path / "b", "blue-llama", PLACES[1], HEADER.title())
    assert len({load([str(tmp_path / name)]).runs[0].model_id for name in "ab"}) == 1


def test_a_log_that_holds_its_route_in_the_clear_is_of_the_same_model_and_keeps_its_sheets(server, tmp_path):
    new = run(CHAT, options={"extra_headers": {HEADER: "blue-llama"}}, **SMALL)
    plain = run(CHAT, **SMALL)
    with zipfile.ZipFile(new.location) as source, zipfile.ZipFile(old := tmp_path / "old.eval", "w") as copy:
        for name in source.namelist():
            content = json.loads(source.read(name))
            if name == "header.json":
                for config in (content["eval"]["model_generate_config"], content["plan"]["config"]):
                    config["extra_headers"] = {HEADER: "blue-llama"}
            copy.writestr(name, json.dumps(content))
    new, old, plain = (load([str(each)]).runs[0] for each in (new.location, old, plain.location))
    assert new.model_id == old.model_id != plain.model_id
    assert {*map(old.reply_id, old.observations)} == {*map(plain.reply_id, plain.observations)}
    assert next(old.former_ids()).model_id == plain.model_id


def test_two_routes_are_two_graders_and_two_memory_models(server):
    server.script = lambda asked: "ANSWER: A"

    def model(**headers):
        return get_model(CHAT, config=GenerateConfig(extra_headers=headers), memoize=False)

    def memory_model(deployment):
        log = run(
            CHAT, options={"model_roles": {"memory": model(route=deployment)}}, memory_system="memory_tool", **SMALL
        )
        return load([log.location]).runs[0].settings["memory_model"]

    assert len({grader_hash(each) for each in (model(route="blue"), model(route="green"), model())}) == 3
    assert grader_hash(model(trace="1")) == grader_hash(model())
    assert memory_model("blue") != memory_model("green")


def test_inspect_never_sends_a_routes_stand_in_nor_goes_on_with_another_route(server, tmp_path):
    def inspect(command, name):
        (config := tmp_path / "config.json").write_text(json.dumps({"extra_headers": {HEADER: name}}))
        given = ("tasks/stu_persona.py", "--model", CHAT, *SIZES, "--generate-config", config, "--max-connections", 1)
        return forked("inspect", command, *given, "--log-dir", tmp_path / "logs", "--display", "plain", cwd=ROOT)

    failing_after(server, 2, Failed(403, "Revoked"))
    inspect("eval", "blue-llama")
    server.script, sent = lambda asked: "ANSWER: A", len(server.requests)
    forked("inspect", "eval-retry", *(tmp_path / "logs").glob("*.eval"), "--log-dir", tmp_path / "r", cwd=ROOT)
    assert "`inspect eval-set`" in written(tmp_path / "r")
    assert inspect("eval-set", "green-qwen").returncode != 0 and len(server.requests) == sent
    assert inspect("eval-set", "blue-llama").returncode == 0
    (whole,) = load([str(tmp_path / "logs")]).runs
    assert not whole.faults and len(server.requests) - sent == whole.planned - 2
