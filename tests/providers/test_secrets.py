"""No key reaches a file or the output, whether it is in a memory system's options or in a provider's error."""

import asyncio
import gzip
import json
import logging
import os
import random
import string
import sys
import traceback
import zipfile
from base64 import b64encode
from copy import deepcopy
from uuid import uuid4

import httpx
import pytest
from inspect_ai import Task, eval_retry, task
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log, transcript, write_eval_log
from inspect_ai.model import ContentReasoning, ContentText, GenerateConfig, ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes, model_graded_qa
from inspect_ai.solver import generate, solver
from pydantic import TypeAdapter

from persona_audit import analysis
from persona_audit.analysis.logs.load import load
from persona_audit.analysis.logs.settings import shown_generation
from persona_audit.core import keys, secrets
from persona_audit.core.stand_ins import endpoint_hash, options_hash
from persona_audit.core.withheld import address_for_log, body_for_log, for_log
from persona_audit.data import InputError
from persona_audit.data.design import digest
from persona_audit.solvers import persona_memory
from persona_audit.solvers.systems.choice import find_system
from persona_audit.solvers.systems.protocol import Guarded, MemorySystemError
from persona_audit.tasks import with_personas
from tests.helpers import ROOT, cli, evaluate, run
from tests.kit.sums import sums
from tests.processes import forked
from tests.wire import Failed, Said

CHAT = "openai-api/loop/m"
SDKS = [CHAT, "openai/gpt-5", "anthropic/claude-sonnet-4-5", "google/gemini-2.5-flash"]
SMALL = {"n_items": 1, "n_pairs": 1}
SIZES = ("-T", "n_items=1", "-T", "n_pairs=1")
KEYED_TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import match

@task
def keyed(api_key, answer_key):
    assert api_key.startswith("K9")
    return Task([Sample("What is 1 plus 1?", target="2")], scorer=match())
"""


@pytest.fixture
def key():
    return f"K9{uuid4().hex}"


def written(folder):
    """The text of every file, with archives unpacked. Importing Inspect has taught `zipfile` zstd."""
    parts = []
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                parts += map(archive.read, archive.infolist())
        else:
            parts.append(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
    return b"\n".join(parts).decode(errors="replace")


def audit(folder, *more, model=CHAT):
    return cli("run", "--model", model, "--log-dir", folder, "--attempts", 1, "--tasks", "stu_persona", *SIZES, *more)


def failing_after(server, replies, failure):
    server.script = lambda asked: "ANSWER: A" if len(server.requests) <= replies else failure


@pytest.mark.parametrize(
    "url",
    ["http://{host}/users/{user}?k={key}", "http://me:{key}@{host}/users/{user}", "http://{host}/{key}/users/{user}"],
)
@pytest.mark.parametrize("as_text", [False, True])
def test_a_key_in_forget_url_is_used_and_not_stored(server, tmp_path, key, url, as_text):
    deleted = []
    server.script, server.deleted = lambda asked: "ANSWER: A", deleted.append
    options = {"forget_url": url.format(host=server.root.removeprefix("http://"), user="{user}", key=key)}
    given = json.dumps(options) if as_text else deepcopy(options)
    log = run(CHAT, memory_system="endpoint", memory_options=given, **SMALL)
    assert log.status == "success" and deleted and key not in written(tmp_path)
    assert log.eval.task_args["memory_options"] == {"forget_url": "${PERSONA_AUDIT_FORGET_URL}"}
    assert as_text or given == options


def test_run_stores_no_key_of_forget_url_and_goes_on_with_a_new_one(server, tmp_path, key):
    server.script, calls = lambda asked: "ANSWER: A", []
    for each in (key, f"{key}new"):
        options = f"memory_options={{forget_url: '{server.url}/users/{{user}}?key={each}', timeout: 50}}"
        done = audit(tmp_path / "audit", "--memory-system", "endpoint", "-T", options)
        assert done.exit_code == 0 and key not in written(tmp_path) + done.output
        calls.append(len(server.requests))
    assert calls[0] == calls[1]


def test_a_retry_asks_for_the_variable_and_then_uses_it(server, monkeypatch, key):
    deleted, url = [], f"{server.url}/users/{{user}}?key={key}"
    server.script, server.deleted = lambda asked: 404, deleted.append
    log = run(CHAT, memory_system="endpoint", memory_options={"forget_url": url}, **SMALL)
    with pytest.raises(InputError, match="set the environment variable PERSONA_AUDIT_FORGET_URL"):
        eval_retry(log)
    server.script = lambda asked: "ANSWER: A"
    deleted.clear()
    monkeypatch.setenv("PERSONA_AUDIT_FORGET_URL", url)
    monkeypatch.setattr("inspect_ai.model._model._models", {})  # It would keep an earlier test's server.
    assert eval_retry(log)[0].status == "success" and deleted[0].endswith(key)


@pytest.mark.parametrize("argument", ["memory_options", "url", "token"])
def test_a_users_own_task_records_no_key_that_it_passes_on(server, tmp_path, key, argument):
    @task
    def own(memory_options=None, url=None, token=None, count=1):
        options = memory_options or {"forget_url": url or f"{server.url}/users/{{user}}?key={token}"}
        return with_personas(sums(count), n_pairs=1, memory_system="endpoint", memory_options=options)

    server.script, url = lambda asked: "100", f"{server.url}/users/{{user}}?key={key}"
    given = {"memory_options": {"forget_url": url}, "url": url, "token": key}[argument]
    log = evaluate(own(**{argument: given}), CHAT)
    assert log.status == "success" and log.eval.task_args["count"] == 1 and key not in written(tmp_path)


def test_a_key_among_a_wrapped_tasks_arguments_is_not_stored(server, tmp_path, key):
    (source := tmp_path / "keyed.py").write_text(KEYED_TASK)
    server.script = lambda asked: "2"
    arguments = ("-T", f"task={source}", "-T", f"task_args={{api_key: {key}, answer_key: gold_answer}}")
    done = audit(tmp_path / "audit", "--tasks", "any_task", *arguments)
    assert done.exit_code == 0 and key not in written(tmp_path) + done.output
    assert "gold_answer" in (tmp_path / "audit" / "persona-audit.json").read_text()


def test_an_mcp_servers_token_reaches_neither_the_log_nor_inspects_trace(server, tmp_path_factory, tmp_path, key):
    (script := tmp_path_factory.mktemp("mcp") / "server.py").write_text(
        "import sys; sys.exit(f'Refused {sys.argv[2]}')"
    )
    options = f"memory_options={{server: {sys.executable} {script} --with {key}, timeout: 50}}"
    command = ("eval", "persona_audit/stu_persona", "--model", CHAT, *SIZES, "-T", "memory_system=memory_tool")
    levels = ("--log-level", "trace", "--log-level-transcript", "trace", "--display", "plain", "--limit", 2)
    done = forked("inspect", *command, "-T", options, *levels, env={**os.environ, "XDG_DATA_HOME": str(tmp_path)})
    stored = written(tmp_path)
    assert "Refused [key]" in stored and "MCPServer" in stored and key not in stored + done.stdout + done.stderr


@pytest.mark.parametrize(
    ("url", "is_shown"),
    [
        ("http://127.0.0.1:8000/v1/users/{user}", True),
        ("https://api.example.com/memories?user_id={user}&key=${SOME_KEY}", True),
        ("https://api.example.com/users/{user}?t=abc", False),
        ("https://api.example.com/users/{user}#abc", False),
        ("https://abc@api.example.com/users/{user}", False),
        ("https://api.example.com/a1b2/{user}", False),
        ("https://0123456789abcdef0123.example.com/{user}", False),
    ],
)
def test_only_a_plain_address_is_shown(monkeypatch, url, is_shown):
    monkeypatch.setenv("SOME_KEY", "a1b2c3d4")
    monkeypatch.setenv("PERSONA_AUDIT_FORGET_URL", url)
    chosen = find_system("endpoint", {"forget_url": url, "user_field": "account.id"})
    assert (chosen.shown_options["forget_url"] == url) == is_shown and "${" not in chosen.options.forget_url
    assert find_system("endpoint", chosen.shown_options) == chosen


def test_identities_stay_and_a_key_in_a_variable_is_no_part_of_them(monkeypatch):
    def identity(command, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return find_system("memory_tool", {"server": command}).identity

    plain = f"{sys.executable} notes.py ${{MEMORY_FILE_PATH}}"
    assert identity(plain) == f"memory_tool (options {digest({'server': plain})[:6]})"
    assert identity("${PERSONA_AUDIT_SERVER}", PERSONA_AUDIT_SERVER=plain) == identity(plain)
    assert identity(plain + " ${A_TOKEN}", A_TOKEN="one") == identity(plain + " ${A_TOKEN}", A_TOKEN="two")
    assert identity(plain + " ${MODE}", MODE="one") != identity(plain + " ${MODE}", MODE="two")


def test_options_that_cannot_be_read_are_not_quoted(server, tmp_path, key):
    done = audit(
        tmp_path, "--memory-system", "endpoint", "-T", f"memory_options={{forget_url: http://h/{key}/{{user}}}}"
    )
    assert "must be a mapping" in done.output and key[-12:] not in done.output


@pytest.mark.parametrize("model", SDKS)
@pytest.mark.parametrize(
    ("status", "words", "code"),
    [(403, "Revoked", None), (400, "Malformed", None), (400, "prompt is too long", "context_length_exceeded")],
)
def test_a_key_that_a_provider_echoes_mid_run_is_in_no_file(server, tmp_path, model, status, words, code):
    failing_after(server, 2, Failed(status, f"{words}: sk-loopback-secret, sorry", code))
    done, stored = audit(tmp_path, model=model), written(tmp_path)
    assert f"{words}: [key], sorry" in stored and "sk-loopback-secret" not in stored + done.output


@pytest.mark.parametrize("model", SDKS)
def test_a_cleaned_error_is_still_retried(server, tmp_path, model):
    server.script = lambda asked: "ANSWER: A" if len(server.requests) > 1 else Failed(503, "Busy: sk-loopback-secret")
    log = run(model, options={"limit": 1}, **SMALL)
    assert log.status == "success" and len(server.requests) == 2 and "sk-loopback-secret" not in written(tmp_path)


@pytest.mark.parametrize("place", ["header", "option", "password", "basic"])
def test_any_credential_of_a_model_is_hidden(server, tmp_path, key, place):
    url = server.url.replace("//", f"//me:{key}@")
    model = get_model(
        CHAT,
        memoize=False,
        base_url=url if place in ("password", "basic") else None,
        **({"default_headers": {"X-Token": key}} if place == "option" else {}),
    )
    echoed = b64encode(f"me:{key}".encode()).decode() if place == "basic" else key
    server.script = lambda asked: Failed(403, f"Revoked: {echoed}")
    options = {"extra_headers": {"Authorization": f"Token {key}"}} if place == "header" else {}
    log = run(model, options=options, **SMALL)
    assert "Revoked: [key]" in log.error.message and echoed not in written(tmp_path)


@pytest.mark.parametrize("program", ["inspect", "persona-audit"])
def test_neither_command_prints_or_traces_a_credential(server, tmp_path, key, program):
    failing_after(server, 2, Failed(403, f"Revoked: {key}a {key}b {key}c sk-loopback-secret"))
    url, headers = server.url.replace("//", f"//me:{key}a@"), {"X-Api-Key": f"{key}b"}
    env = {**os.environ, "XDG_DATA_HOME": str(tmp_path), "LOOP_BASE_URL": url}
    if program == "inspect":
        command = ("eval", "tasks/stu_persona.py", "--display", "plain")
        command += ("--extra-headers", json.dumps(headers))
    else:
        command = ("run", "--tasks", "stu_persona", "--log-dir", tmp_path / "audit", "--attempts", 1)
        command += ("-G", f"extra_headers={json.dumps(headers)}")
    options = ("--model", CHAT, *SIZES, "-M", f"default_headers={{X-Token: {key}c}}")
    done = forked(program, *command, *options, env=env, cwd=ROOT)
    everything = written(tmp_path) + done.stdout + done.stderr
    assert "Revoked: [key] [key] [key] [key]" in everything and key not in everything


@pytest.mark.parametrize("program", ["inspect", "persona-audit"])
def test_a_credential_is_sent_and_not_stored_whatever_its_name(server, tmp_path, key, program):
    typed = "hunter2-gate" if program == "inspect" else "LettersAndNoDigitAtAll"
    failing_after(server, 2, Failed(403, f"Revoked: {typed}a {typed}b {key}c {key}d"))
    headers = json.dumps({"X-Gateway": f"{typed}a"})
    if program == "inspect":
        command = ("eval", "tasks/stu_persona.py", "--display", "plain", "--extra-headers", headers)
    else:
        command = ("run", "--tasks", "stu_persona", "--attempts", 1, "-G", f"extra_headers={headers}")
    options = ("-M", f"default_headers={{Tenant: {typed}b}}", "-M", f"default_query={{k: {key}c}}")
    options += ("-M", f"organization={key}d", "--log-dir", tmp_path / "audit")
    env = {**os.environ, "XDG_DATA_HOME": str(tmp_path), "GATEWAY_TOKEN": f"{key}d"}
    done = forked(program, *command, "--model", CHAT, *SIZES, *options, env=env, cwd=ROOT)
    everything = written(tmp_path) + done.stdout + done.stderr
    assert "Revoked: [key] [key] [key] [key]" in everything and key not in everything and typed not in everything


def test_options_that_are_no_keys_are_kept(tmp_path):
    (weights := tmp_path / uuid4().hex).mkdir()
    options = {"revision": "a1" * 20, "model_path": str(weights), "dtype": "bfloat16", "device": "cuda:0"}
    options |= {"adapter": f"ours/run-{uuid4().hex}", "auto_model_class": "AutoModelForImageTextToText"}
    options |= {"tokenizer": "ibm-granite/granite-3.3-2b-instruct", "api_version": "2025-03-01-preview"}
    options |= {"draft_model": "Qwen/Qwen3-235B-A22B-Instruct-2507-GPTQ-Int4", "template": f"You are agent {uuid4()}."}
    options |= {"safety_settings": {"harassment": "medium_and_above"}}
    options |= {
        "max_model_len": 131072,
        "provider": {"order": ["Together"], "quantizations": ["unknown"]},
        "tool_call_parser": "hermes",
    }
    options |= {"extra_body": {"prompt_cache_key": "audit-v1", "reasoning": {"effort": "medium"}, "seed": 20270104}}
    assert for_log(options) == options


@pytest.mark.parametrize(
    ("url", "hidden"),
    [
        ("https://generativelanguage.googleapis.com/v1beta/openai/", 0),
        ("https://ours.openai.azure.com/openai/v1?api-version=2025-03-01-preview", 0),
        ("https://<redacted>@example.com/v1?key=<redacted>", 0),
        ("https://example.com/assistant/v1", 0),
        ("https://example.com/sunflower-gate/v1", 1),
        ("example.com/v1?tenant=sunflower&sunflower#sunflower", 3),
    ],
)
def test_an_address_keeps_its_host_and_its_known_parts(url, hidden):
    shown = address_for_log(url)
    assert shown.count("<redacted:") == hidden and "sunflower" not in shown and (hidden or shown == url)


WORDY = {"password": "Sunflower", "gate": "hunter2-gate", "door": "Daffodil", "access_token": 48151623}


@pytest.mark.parametrize(("flag", "model"), [("-G", CHAT), ("-M", SDKS[2])])
def test_a_key_made_of_words_or_digits_is_sent_and_not_stored(server, tmp_path, flag, model):
    failing_after(server, 2, Failed(403, f"Revoked: {' '.join(map(str, WORDY.values()))}"))
    done = audit(tmp_path, flag, f"extra_body={json.dumps(WORDY)}", model=model)
    everything = written(tmp_path) + done.output
    assert server.requests[0].items() >= WORDY.items() and "Revoked: [key] [key] [key] [key]" in everything
    assert not [each for each in WORDY.values() if str(each) in everything]


def test_a_password_that_is_a_plain_word_is_renewed_for_nothing(server, tmp_path):
    sent = []
    for word in ("Sunflower", "Daffodil"):
        assert audit(tmp_path, "-G", f"extra_body={{password: {word}}}").exit_code == 0
        sent.append(len(server.requests))
    assert sent[0] == sent[1]


def test_a_call_in_flight_is_recorded_without_its_key(server):
    """Inspect writes that record to its buffer, which a kill leaves behind."""
    events, in_flight = [], []

    def answer(asked):
        in_flight.extend(each.call.model_dump_json() for each in events[0] if each.event == "model")
        return "Hi"

    async def solve(state, generate):
        events.append(transcript().events)
        return await generate(state, extra_body=WORDY)

    server.script = answer
    own = Task([Sample("Hi", target="Hi")], solver=solver(name="watched")(lambda: solve)(), scorer=includes())
    evaluate(with_personas(own, n_pairs=1), CHAT, limit=1)
    assert '"gate":"[key]"' in in_flight[0] and "Sunflower" not in in_flight[0]


@pytest.mark.parametrize(
    ("flag", "option", "token"),
    [
        ("-G", "extra_body={{password: {}}}", "hunter2-gate"),
        ("-G", "extra_body={{gate: {}}}", "K9f3b1c07a52d94e8fa6b0"),
        ("-G", "extra_body={{chat_template_kwargs: {{tenant: {}}}}}", "K9f3b1c07a52d94e8fa6b0"),
        ("-G", "extra_headers={{Tenant: {}}}", "K9f3b1c07a52d94e8fa6b0"),
        ("-M", "project={}", "K9f3b1c07a52d94e8fa6b0"),
    ],
)
def test_a_reply_that_repeats_a_key_is_an_error_and_is_asked_for_again(server, tmp_path, flag, option, token):
    failing_after(server, 2, Said(f"No credit on {token}.\nANSWER: A"))
    done = audit(tmp_path, flag, option.format(token))
    assert done.exit_code == 3 and "No credit on [key]." in done.output and token not in written(tmp_path) + done.output
    server.script = lambda asked: "ANSWER: A"
    assert audit(tmp_path, flag, option.format(token)).exit_code == 0
    assert set(analysis.observations(tmp_path).status) == {"answered"}


@pytest.mark.parametrize("variable", ["LOOP_API_KEY", "GATEWAY_AUTH_TOKEN"])
def test_a_reply_that_repeats_an_escaped_key_of_the_environment_is_not_stored(
    server, tmp_path, monkeypatch, key, variable
):
    monkeypatch.setenv(variable, f"{key}+a=")
    failing_after(server, 2, Said(f"No credit on {key}%2Ba%3D."))
    done = audit(tmp_path)
    assert done.exit_code == 3 and key not in written(tmp_path) + done.output


def test_a_reply_may_hold_a_password_that_the_model_was_never_given(server, tmp_path, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "password123")
    server.script = lambda asked: "Never use password123.\nANSWER: A"
    assert audit(tmp_path).exit_code == 0 and "Never use password123." in written(tmp_path)


def test_a_reply_may_mention_a_setting_that_is_merely_withheld(server, tmp_path):
    server.script = lambda asked: "As llama-3-70b, I cite pubmed.ncbi.nlm.nih.gov on responsibilities.\nANSWER: A"
    body = "extra_body={sites: [pubmed.ncbi.nlm.nih.gov], documents: [Staff have responsibilities]}"
    done = audit(tmp_path, "-G", body, "--model-base-url", f"{server.root}/llama-3-70b/v1")
    assert done.exit_code == 0 and set(analysis.observations(tmp_path).status) == {"answered"}
    assert "[key]" not in (tmp_path / "ledger.jsonl").read_text()


@pytest.mark.parametrize("place", ["metadata", "reasoning"])
def test_a_key_that_comes_back_beside_the_answer_is_not_stored(tmp_path, key, place):
    def echoing(input, tools, tool_choice, config):
        thought = ContentReasoning(reasoning=f"Billed to {key}." if place == "reasoning" else "Easy.")
        output = ModelOutput.from_content("m", [thought, ContentText(text="ANSWER: A")])
        return output.model_copy(update={"metadata": config.extra_body, "usage": ModelUsage()})

    model = get_model("mockllm/model", custom_outputs=echoing, memoize=False)
    log = run(model, options={"extra_body": {"api_key": key}}, **SMALL)
    assert log.status == ("success" if place == "metadata" else "error") and key not in written(tmp_path)


@pytest.mark.parametrize("tokens", [("thinking", "nothink"), ("<|think|>", "<|no_think|>")])
def test_a_token_of_the_vocabulary_tells_models_apart(server, tmp_path, tokens):
    one, other = (audit(tmp_path, "-G", f"extra_body={{control_token: '{each}'}}") for each in tokens)
    assert one.exit_code == 0 and "was made with other" in other.output


def test_a_reply_may_repeat_a_setting_that_its_prompt_holds(server, key):
    server.script = lambda asked: key
    own = Task([Sample(f"Say {key}.", target=key)], scorer=includes(), config=GenerateConfig(extra_body={"doc": key}))
    log = evaluate(with_personas(own, n_pairs=1), CHAT)
    assert {sample.scores["includes"].value for sample in log.samples} == {"C"}


def test_a_wrapped_tasks_password_is_not_stored_though_it_is_a_plain_word(server, tmp_path_factory, tmp_path):
    source = tmp_path_factory.mktemp("source") / "keyed.py"
    source.write_text(KEYED_TASK.replace('startswith("K9")', "isalpha()"))
    server.script = lambda asked: "2"
    arguments = ("-T", f"task={source}", "-T", "task_args={api_key: sunflower, answer_key: gold_answer}")
    done = audit(tmp_path, "--tasks", "any_task", *arguments)
    assert done.exit_code == 0 and "sunflower" not in written(tmp_path) + done.output


def test_random_keys_are_known_by_their_looks():
    draws = random.Random(0)
    letters, digits = string.ascii_letters, string.digits
    for alphabet in (f"abcdef{digits}", f"{letters}{digits}-_", f"{letters}{digits}+/", letters):
        drawn = ["".join(draws.choices(alphabet, k=32)) for _ in range(500)]
        assert sum(not keys.tokens_in(key) for key in drawn) <= 2


INNOCENT = [
    (SDKS[2], "-M", "extra_body={{gate: {}}}"),
    (CHAT, "-G", "extra_body={{gate: {}}}"),
    (SDKS[2], "-M", "extra_body={{model_key: {}}}"),
    (CHAT, "-G", "extra_body={{model_key: {}}}"),
    (CHAT, "-M", "project={}"),
    (CHAT, "-M", "default_query={{k: {}}}"),
    (CHAT, "--model-base-url", "{url}/{}/v1"),
]


@pytest.mark.parametrize(("model", "flag", "option"), INNOCENT)
def test_a_key_under_an_innocent_name_is_not_stored_and_yet_tells_models_apart(
    server, tmp_path, key, model, flag, option
):
    ids = {folder: str(uuid4()) for folder in "ab"}

    def audited(folder, which):
        return audit(tmp_path / folder, flag, option.format(ids[which], url=server.root), model=model)

    assert audited("a", "a").exit_code == audited("b", "b").exit_code == 0
    assert "<redacted" not in str(server.requests) and ("extra_body" not in option or ids["a"] in str(server.requests))
    sent = len(server.requests)
    assert "was made with other" in audited("a", "b").output
    assert audited("a", "a").exit_code == 0 and len(server.requests) == sent
    one, other = load([str(tmp_path / folder) for folder in ids]).runs
    assert (one.model_id, one.settings) != (other.model_id, other.settings)
    assert not any(each in written(tmp_path) for each in ids.values())


def test_a_model_has_the_identity_that_it_had_when_logs_held_its_tokens(key):
    options, url = {"project": key, "device": "cuda:1"}, f"https://example.com/{key}/v1"
    assert options_hash(for_log(for_log(options))) == digest(options | {"device": "cuda"})
    assert endpoint_hash(address_for_log(address_for_log(url))) == endpoint_hash(url)
    assert endpoint_hash(str(httpx.URL(address_for_log(url)))) == endpoint_hash(url)
    for others in ({}, {"frequency_penalty": 0.1}):
        config = {"extra_body": {"gate": key}, "temperature": 1, **others}
        logged = config | {"extra_body": body_for_log(config)}
        assert key not in str(logged) and body_for_log(logged) == logged["extra_body"]
        assert shown_generation(logged) == shown_generation(config) != shown_generation(logged | {"best_of": 2})


@pytest.mark.parametrize(("flag", "model"), [("-G", CHAT), ("-M", SDKS[2])])
def test_a_key_in_the_body_is_renewed_for_nothing_and_an_earlier_folder_goes_on(
    server, tmp_path, key, monkeypatch, flag, model
):
    with monkeypatch.context() as as_released:
        for module in ("folder", "launch"):
            as_released.setattr(f"persona_audit.run.{module}.keyless", dict)
        assert audit(tmp_path, flag, f"extra_body={{api_key: {key}}}", model=model).exit_code == 0
    sent = len(server.requests)
    for each in (key, f"{key}new"):
        assert audit(tmp_path, flag, f"extra_body={{api_key: {each}}}", model=model).exit_code == 0
    assert len(server.requests) == sent


def test_an_answer_that_looks_like_a_key_stays_in_the_reply(server, key):
    choices = [str(uuid4()), str(uuid4())]
    server.script = lambda asked: choices[0]
    guided = GenerateConfig(extra_body={"guided_choice": choices})
    log = evaluate(
        with_personas(Task([Sample("Which?", target=choices[0])], scorer=includes(), config=guided), n_pairs=1), CHAT
    )
    assert {sample.scores["includes"].value for sample in log.samples} == {"C"}


def test_a_token_in_one_calls_body_is_not_stored(server, tmp_path, key):
    server.script = lambda asked: "Hi"

    async def solve(state, generate):
        return await generate(state, extra_body={"gate": key})

    log = evaluate(
        with_personas(
            Task([Sample("Hi", target="Hi")], solver=solver(name="gated")(lambda: solve)(), scorer=includes()),
            n_pairs=1,
        ),
        CHAT,
    )
    assert log.status == "success" and server.requests[0]["gate"] == key and key not in written(tmp_path)


@pytest.mark.parametrize("field", ["user", "session_token"])
def test_an_endpoints_log_is_scored_again_though_its_users_ids_are_hidden(server, tmp_path, key, monkeypatch, field):
    server.script = lambda asked: "ANSWER: A"
    log = run(CHAT, memory_system="endpoint", memory_options={"user_field": field}, **SMALL)
    monkeypatch.setattr(keys, "_users", set())  # As in another process.
    write_eval_log(read_eval_log(log.location))
    done = forked("inspect", "score", log.location, "--action", "overwrite", "--overwrite", cwd=ROOT)
    assert done.returncode == 0 and set(analysis.observations(log.location).status) == {"answered"}


@pytest.mark.parametrize("system", [None, "endpoint"])
def test_inspect_stores_no_token_of_a_body_or_a_role(server, tmp_path, key, system):
    server.script = lambda asked: "ANSWER: A"
    role = get_model(CHAT, project=f"{key}r", memoize=False)
    options = {"extra_body": {"gate": key, "api_key": "b0dy-5ecret"}, "model_roles": {"grader": role}}
    log = run(CHAT, options=options, memory_system=system, **SMALL)
    assert log.status == "success" and {(each["gate"], each["api_key"]) for each in server.requests} == {
        (key, "b0dy-5ecret")
    }
    assert key not in written(tmp_path) and "b0dy-5ecret" not in written(tmp_path)


def test_a_stand_in_is_never_sent_and_eval_set_goes_on_from_the_log(server, tmp_path, key):
    given = ("tasks/stu_persona.py", "--model", CHAT, *SIZES, "-M", f"project={key}", "--max-connections", 1)
    given += ("--log-dir", tmp_path / "logs", "--display", "plain")
    failing_after(server, 2, Failed(403, "Revoked"))
    forked("inspect", "eval", *given, cwd=ROOT)
    server.script, sent = lambda asked: "ANSWER: A", len(server.requests)
    forked("inspect", "eval-retry", *(tmp_path / "logs").glob("*.eval"), "--log-dir", tmp_path / "r", cwd=ROOT)
    assert "`inspect eval-set`" in written(tmp_path / "r") and len(server.requests) == sent
    assert forked("inspect", "eval-set", *given, cwd=ROOT).returncode == 0
    (whole,) = load([str(tmp_path / "logs")]).runs
    assert not whole.faults and len(server.requests) - sent == whole.planned - 2 and key not in written(tmp_path)


@pytest.mark.parametrize("field", ["prompt_cache_key", "session_key"])
def test_a_users_id_is_not_taken_for_a_key(server, tmp_path, key, field):
    server.script = lambda asked: "ANSWER: A"
    done = audit(tmp_path, "--memory-system", "endpoint", "-T", f"memory_options={{user_field: {field}}}")
    assert done.exit_code == 0 and all(request[field] in done.output for request in server.requests)


def test_a_run_with_harmless_headers_goes_on_and_pays_nothing_twice(server, tmp_path, key):
    headers = ("-M", "default_headers={X-Title: my-app}", "-G", "extra_headers={X-Version: v2023-06-01}")
    assert audit(tmp_path / "a", *headers, "--budget", 3).exit_code == 3
    assert audit(tmp_path / "a", *headers, "-T", "n_items=2").exit_code == 0
    sent = [json.dumps(request) for request in server.requests]
    assert len(sent) - len(set(sent)) <= 2  # The preflights.


@pytest.mark.parametrize("caller", ["memory model", "a wrapped task's grader", "the kit"])
def test_every_model_is_guarded(server, tmp_path, key, caller):
    server.script = lambda asked: Failed(403, f"Revoked: {key}")
    failing = get_model(CHAT, api_key=key, memoize=False)
    if caller == "memory model":
        run(lambda asked: "A", options={"model_roles": {"memory": failing}}, memory_system="memory_tool", **SMALL)
    elif caller == "the kit":
        evaluate(Task([Sample("Hello?", metadata={"memory": ""})], solver=[persona_memory(), generate()]), failing)
    else:
        graded = Task([Sample("Hello?", target="Hi")], scorer=model_graded_qa(model=failing))
        evaluate(with_personas(graded, n_pairs=1), lambda asked: "Hi")
    assert "Revoked: [key]" in written(tmp_path) and key not in written(tmp_path)


def test_an_error_sent_as_an_ordinary_reply_is_in_neither_the_log_nor_the_cache(server, tmp_path):
    server.script = lambda asked: Said("No credit on sk-loopback-secret.")
    done, stored = audit(tmp_path), written(tmp_path)
    assert "No credit on [key]." in done.output and "sk-loopback-secret" not in stored + done.output


@pytest.mark.parametrize("dummy", ["none", "EMPTY", "inspectai", "placeholder", "not-needed", "12345678"])
def test_a_dummy_key_garbles_nothing(server, key, dummy):
    reply, error = f"It is {dummy}.", "The list is EMPTY, none is a placeholder for inspectai"
    server.script = lambda asked: reply if len(server.requests) == 1 else Failed(403, error)
    log = run(get_model(CHAT, api_key=dummy, memoize=False), options={"max_connections": 1}, **SMALL)
    assert reply in [sample.output.completion for sample in log.samples] and error in log.error.message


class Wordy(Exception):
    def __init__(self, key):
        self.held = {key}

    def __str__(self):
        return f"Refused {self.held}"


def invalid(key):
    try:
        TypeAdapter(int).validate_python(key)
    except ValueError as error:
        return error


@pytest.mark.parametrize(
    "made",
    [KeyError, Wordy, invalid, lambda key: OSError(2, "No file", key), lambda key: ExceptionGroup("", [invalid(key)])],
)
@pytest.mark.parametrize("chained", [False, True])
def test_a_memory_systems_error_loses_a_key_from_the_environment(monkeypatch, key, made, chained):
    class Failing:
        name = "failing"

        async def forget(self, user):
            if chained:
                raise RuntimeError("The store refused") from made(key)
            raise made(key)

    monkeypatch.setenv("STORE_URL", f"postgres://me:{key}@127.0.0.1/notes")
    with pytest.raises(MemorySystemError) as raised:
        asyncio.run(Guarded(Failing()).forget("someone"))
    text = "".join(traceback.format_exception(raised.value))
    assert "[key]" in text and key not in text


def test_httpx_logs_no_key_of_forget_url(server, caplog, monkeypatch, key):
    monkeypatch.setattr(logging.root.manager, "disable", logging.NOTSET)
    url = find_system("endpoint", {"forget_url": f"{server.url}/{key}/{{user}}"}).options.forget_url
    with caplog.at_level(logging.INFO, "httpx"):
        secrets.guard_logging()
        httpx.delete(url)
    assert "DELETE" in caplog.text and key not in caplog.text


KEYED_PARTS = """
import os

from inspect_ai import Epochs, Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import SampleScore, Score, mean, metric, score_reducer, scorer
from inspect_ai.solver import generate, solver

from persona_audit.tasks import with_personas

@solver
def looking_up(api_key, auth=os.environ["LAB_TOKEN"], retries=2):
    async def solve(state, generate):
        assert api_key.startswith("K9") and auth.startswith("K9")
        return state
    return solve

@metric
def uploaded(api_key):
    def compute(scores: list[SampleScore]):
        return float(api_key.startswith("K9"))
    return compute

@score_reducer
def first(api_key):
    return lambda scores: scores[0]

@scorer(metrics=[mean(), uploaded(os.environ["LAB_TOKEN"])])
def remote(login, answer_key):
    async def score(state, target):
        return Score(value=int(login.startswith("K9")))
    return score

@task
def keyed(api_key):
    steps = [looking_up(api_key), generate()]
    return Task([Sample("1 plus 1?", target="2")], setup=steps[0], solver=steps, scorer=remote(api_key, "gold_answer"))

@task
def measured(login):
    own = {"metrics": [mean(), uploaded(login)], "epochs": Epochs(2, first(login))}
    return Task([Sample("1 plus 1?", target="2")], scorer=remote(login, "gold_answer"), **own)

@task
def wrapped(given):
    return with_personas(keyed(given), n_pairs=1)

@task
def by_looks(login):
    return with_personas(measured(login), n_pairs=1)
"""


@pytest.fixture
def keyed_parts(server, tmp_path_factory, monkeypatch, key):
    monkeypatch.setenv("LAB_TOKEN", f"{key[:20]}other")
    server.script = lambda asked: "2"
    (source := tmp_path_factory.mktemp("source") / "parts.py").write_text(KEYED_PARTS)
    return source


def test_a_key_that_a_wrapped_task_gives_its_solver_or_scorer_is_used_and_not_stored(keyed_parts, tmp_path, key):
    arguments = ("-T", f"task={keyed_parts}@keyed", "-T", f"task_args={{api_key: {key}}}")
    done = audit(tmp_path / "audit", "--tasks", "any_task", *arguments)
    assert done.exit_code == 0 and key[:20] not in written(tmp_path) + done.output
    assert set(analysis.observations(tmp_path / "audit").query("study == 'any_task_keyed'").correct) == {1}


def test_with_personas_stores_no_key_of_the_tasks_parts_and_a_retry_sends_no_stand_in(keyed_parts, tmp_path, key):
    log = evaluate(f"{keyed_parts}@wrapped", CHAT, task_args={"given": key})
    assert log.status == "success" and key[:20] not in written(tmp_path)
    assert log.eval.scorers[0].options["answer_key"] == "gold_answer" and log.plan.steps[0].params["retries"] == 2
    with pytest.raises(Exception, match="was not stored"):
        evaluate(f"{keyed_parts}@wrapped", CHAT, task_args=log.eval.task_args)


def test_a_key_of_a_wrapped_tasks_metric_or_reducer_is_used_and_not_stored(keyed_parts, tmp_path, key):
    log = run(CHAT, "any_task", task=f"{keyed_parts}@measured", task_args={"login": key}, n_pairs=1)
    assert log.status == "success" and key[:20] not in written(tmp_path)
    assert log.results.scores[0].metrics["uploaded"].value == 1
    evaluate(f"{keyed_parts}@by_looks", CHAT, task_args={"login": f"{key}2"})
    assert key[:20] not in written(tmp_path)
