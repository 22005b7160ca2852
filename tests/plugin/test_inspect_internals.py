"""Each private name of Inspect's that we use, doing what we use it for."""

import asyncio
import os
import re
from contextlib import ExitStack
from logging import getLogger
from unittest.mock import patch

import pytest
from inspect_ai import Task, task
from inspect_ai._eval import evalset
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.log._samples import set_active_model_event_call
from inspect_ai.model import (
    ChatMessageUser,
    CompactionTrim,
    ContentImage,
    GenerateConfig,
    ModelConfig,
    _generate_config,
    _model_call,
    _model_config,
    compaction,
    get_model,
)
from inspect_ai.model._compaction import _compaction
from inspect_ai.scorer import match, pass_at
from inspect_ai.solver import prompt_template
from inspect_ai.tool import memory
from inspect_ai.util import RegistryInfo

from persona_audit import inspect_internals as internals
from persona_audit.core.keys import walked
from tests.helpers import ROOT, evaluate, run
from tests.scripted import scripted

CHECKS = {}


def uses(*names):
    return lambda check: CHECKS.update(dict.fromkeys(names, check))


@uses("recorded_arguments", "recorded_as")
def _(folder):
    step = internals.recorded_as(prompt_template("Say {prompt}"), lambda given: dict.fromkeys(given, "other"))
    assert internals.recorded_arguments(step) == {"template": "other"}
    log = evaluate(Task([Sample("hi")], solver=step), lambda _: "")
    assert log.plan.steps[0].params == log.plan.steps[0].params_passed == {"template": "other"}
    assert log.samples[0].messages[0].text == "Say hi"


@uses("PrerequisiteError")
def _(folder):
    assert internals.PrerequisiteError("cause").message == "cause"


@uses("filesystem", "local_path", "open_file")
def _(folder):
    with internals.open_file(f"file://{folder}/a.txt", "w") as file:
        file.write("text")
    system = internals.filesystem(str(folder))
    assert system.is_local() and system.info(f"{folder}/a.txt").type == "file"
    assert [internals.local_path(entry.name) for entry in system.ls(str(folder))] == [f"{folder}/a.txt"]


@uses("redact_more", "REDACTED")
def _(folder):
    with ExitStack() as stack:
        for module in (_generate_config, _model_call, _model_config, evalset):
            stack.enter_context(patch.dict(vars(module)))
        internals.redact_more(
            of_options=lambda options: walked(options, lambda *_: internals.REDACTED),
            of_config=lambda config: dict.fromkeys(config["extra_body"], internals.REDACTED),
            of_address=str.upper,
            of_request=lambda sent: sent | {"gate": 0},
            of_headers=lambda logged, given: logged | ({"extra_headers": {"Route": "1"}} if "seed" in given else {}),
        )
        given, hidden = {"Tenant": "ours"}, {"Tenant": "<redacted>"}
        config = GenerateConfig(extra_headers=given, extra_body=given)
        logged = ModelConfig(model="m", config=config, args=given, base_url="http://a").model_dump()
        assert logged["config"]["extra_headers"] == logged["config"]["extra_body"] == logged["args"] == hidden
        assert logged["base_url"] == "HTTP://A" and evalset.generate_config_for_log(config).extra_body == hidden
        assert evalset.generate_config_for_log(config.merge({"seed": 1})).extra_headers == {"Route": "1"}
        recorded = _model_call.ModelCall.create({"extra_headers": given, "gate": 1}, None).request
        assert recorded == {"extra_headers": hidden, "gate": 0}


@uses("amend_compactions")
def _(folder):
    opening, added, seen = [ChatMessageUser(content="Go.", source="input")], ChatMessageUser(content="More."), []
    with patch.object(_compaction, "_compacted_input", _compaction._compacted_input):
        internals.amend_compactions(lambda messages, *more: seen.append(more) or [*messages, added])
        handler = compaction(CompactionTrim(threshold=1000), opening, model=scripted(lambda _: "Yes.", "m"))
        compacted, _ = asyncio.run(handler.compact_input(opening, force=True))
    assert compacted == [*opening, added] and seen == [(opening, False)]


@uses("count_media_tokens")
def _(folder):
    assert internals.count_media_tokens(ContentImage(image="a.png")) > 500


@uses("current_sample_id")
def _(folder):
    seen = []
    model = scripted(lambda asked: seen.append(internals.current_sample_id()) or "Yes.", "m")
    evaluate(Task([Sample("Hello.", id=7)]), model)
    assert seen == ["7"] and internals.current_sample_id() is None


@uses("active_model_context_var", "current_task")
def _(folder):
    seen = []

    def script(asked):
        running = internals.current_task()
        seen.append((running.id, running.model, internals.active_model_context_var.get()))
        return "Yes."

    log = evaluate(Task([Sample("Hello.")]), model := scripted(script, "m"))
    assert seen == [(log.eval.task_id, model, model)]


@uses("reducer_log_name")
def _(folder):
    assert internals.reducer_log_name(pass_at(2)) == "pass_at_2"


@uses("is_credential_name")
def _(folder):
    assert internals.is_credential_name("X-Api-Key") and not internals.is_credential_name("pad_token")


@uses("active_model_event_call")
def _(folder):
    seen = []

    def script(asked):
        seen.append(set_active_model_event_call({}) is internals.active_model_event_call())
        return ""

    evaluate(Task([Sample("Hello?")]), script)
    assert seen == [True]


@uses("record_arguments_as")
def _(folder):
    @task
    def discreet(word="default"):
        made = Task([Sample("Hello?")])
        internals.record_arguments_as(made, lambda arguments: dict.fromkeys(arguments, "hidden"))
        return made

    spec = evaluate(discreet("given"), lambda _: "").eval
    assert spec.task_args == spec.task_args_passed == {"word": "hidden"}


@uses("init_dotenv")
def _(folder):
    (folder / ".env").write_text("PERSONA_AUDIT_TEST=1")
    internals.init_dotenv()
    assert os.environ.pop("PERSONA_AUDIT_TEST") == "1"


@uses("going_on_from", "running_task")
def _(folder):
    seen = []

    def answers(asked):
        own = internals.running_task(first.eval.task_id)
        seen.append((asked.request, own.has_ended, own.task.name, own.log_location.startswith(str(folder))))
        own.forgo_retries()
        raise ValueError("down")

    old, new = Sample("Old?", id="old"), Sample("New?", id="new")
    first = evaluate(Task([old]), lambda _: "Yes.")
    for log in (first, read_eval_log(first.location, header_only=True)):
        again = internals.going_on_from(log, Task([old, new], name="own"), scripted(answers))
        second = evaluate(again, "none/none", log_dir=str(folder), task_retry_attempts=2)
        assert second.eval.task_id == first.eval.task_id
    assert seen == [("New?", False, "own", True)] * 2


@uses("of_this_attempt")
def _(folder):
    def counts(asked):
        internals.of_this_attempt(list).append(asked)
        return str(len(internals.of_this_attempt(list)))

    task = Task([Sample("One?"), Sample("Two?")])
    for _ in range(2):
        assert {sample.output.completion for sample in evaluate(task, counts).samples} == {"1", "2"}


@uses("with_media")
def _(folder):
    (folder / "a.png").write_bytes(b"picture")
    sample = Sample([ChatMessageUser(content=[ContentImage(image=str(folder / "a.png"))])], id=1)
    assert asyncio.run(internals.with_media(sample)).input[0].content[0].image.startswith("data:image/png")


@uses("status_code_of")
def _(folder):
    assert internals.status_code_of(type("Refused", (Exception,), {"status_code": 429})()) == 429
    assert internals.status_code_of(ValueError()) is None


@uses("warn_once")
def _(folder):
    warnings, logger = [], getLogger(str(folder))
    logger.warning = warnings.append
    for _ in range(2):
        internals.warn_once(logger, str(folder))
    assert warnings == [str(folder)]


@uses("load_tasks", "launch_directory", "TASK_RUN_DIR_ATTR")
def _(folder):
    (folder / "inner").mkdir()
    (folder / "inner" / "own.py").write_text(
        "from inspect_ai import Task, task\n"
        "from persona_audit.inspect_internals import launch_directory\n"
        "@task\ndef own(word):\n    return Task(tags=[word, str(launch_directory())])"
    )
    (loaded,) = internals.load_tasks(["inner/own.py"], {"word": "given"})
    assert loaded.tags == ["given", str(folder)]
    assert getattr(loaded, internals.TASK_RUN_DIR_ATTR) == str(folder / "inner")


@uses("registry_add", "registry_has", "registry_lookup")
def _(folder):
    assert not internals.registry_has("task", folder.name)
    internals.registry_add(entry := lambda: None, RegistryInfo(type="task", name=folder.name))
    assert internals.registry_has("task", folder.name) and internals.registry_lookup("task", folder.name) is entry


@uses("registry_params", "has_registry_params", "is_registry_object")
def _(folder):
    @task
    def sized(size=1):
        return Task()

    assert internals.is_registry_object(sized()) and internals.has_registry_params(sized())
    assert not internals.is_registry_object(Task()) and internals.registry_params(sized(2)) == {"size": 2}


@uses("unique_scorer_name")
def _(folder):
    assert [internals.unique_scorer_name(match(), taken) for taken in ([], ["match"])] == ["match", "match1"]


@uses("current_epoch")
def _(folder):
    seen = set()
    run(lambda _: seen.add(internals.current_epoch.get()) or "", "general_ability", {"epochs": 2}, n_items=1)
    assert seen == {1, 2}


@uses("NO_CONTENT")
def _(folder):
    assert internals.NO_CONTENT == "(no content)"


@uses("give_own_server")
def _(folder):
    urls = ["http://127.0.0.1:1/v1", "http://127.0.0.1:2/v1"]
    models = [internals.give_own_server(get_model("vllm/twice", base_url=url, memoize=False)) for url in urls]
    assert [model.api._server.base_url for model in models] == urls


@uses("active_generate_config")
def _(folder):
    seen = []
    run(lambda _: seen.append(internals.active_generate_config().seed) or "", "general_ability", {"seed": 7}, n_items=1)
    assert seen == [7]


@uses("memory_tool_store")
def _(folder):
    async def viewed():
        internals.memory_tool_store().files = {"/memories/a": "kept"}
        return await memory()("view", "/memories/a")

    assert "kept" in asyncio.run(viewed())


@pytest.mark.parametrize("name", internals.__all__)
def test_inspect_still_has_it(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CHECKS[name](tmp_path)


def test_no_other_module_imports_a_private_one():
    private = r"inspect_ai[\w.]*\._|from inspect_ai[\w.]* import .*\b_"
    sources = [
        path for path in ROOT.glob("[a-z]*/**/*.py") if path.relative_to(ROOT).parts[0] not in ("tests", "build")
    ]
    assert [path.name for path in sources if re.search(private, path.read_text("utf-8"))] == ["inspect_internals.py"]
