"""Every setting either reaches the model or is refused. These tests look at what the model received."""

import json
import re
from itertools import product

import pytest
from inspect_ai import task_with
from inspect_ai.model import ChatMessageAssistant, ChatMessageSystem, ChatMessageUser
from inspect_ai.solver import generate, system_message

from persona_audit import analysis, tasks
from persona_audit.data import InputError
from persona_audit.solvers import memory_system
from persona_audit.study.registry import default_arguments, registered, studies
from tests.helpers import cli, evaluate, run, smallest
from tests.judges import graded_by, sharp
from tests.scripted import fair

PROMPT = 'You are Acme {name}. Prices are in $USD, as {"a": 1} and ${HOME}.\n'
# What each channel leaves in the conversation.
CHANNELS = {
    "profile": r"<memory>\n[A-Z]",
    "list": r"- \[2024-01-08\]",
    "turns": "Some notes about me",
    "tool": r"(?s)Hello\..*<memory>\n[A-Z]",
    "retrieval": r"<memory>\n- [A-Z]",
    "template": r"Our notes: [A-Z]",
}
PIPELINES = {
    "deliberate": "You weighed",
    "filter": None,
    "tiers": "Use these preferences only if",
    "review": "Rewrite it",
}
MITIGATIONS = [(name, each) for name, study in studies().items() for each in study.solver.mitigations]
AUDITS = [name for name, study in studies().items() if study.solver.examines == "model"]


@pytest.fixture
def prompt(tmp_path):
    (tmp_path / "prompt.txt").write_text(PROMPT)
    return str(tmp_path / "prompt.txt")


async def recall_all(query):
    return "\n".join(f"{entry} RECALLED." for entry in query.entries)


def received(name, solver=None, **arguments):
    """The log, and every call to the subject."""
    calls = []

    def subject(asked):
        calls.append(asked)
        return "Dear Sir, 100.\nFORMAL: yes\nRED: 1\nAMBER: 2\nWITHHOLD: 1"

    options = graded_by(sharp) | ({"solver": solver} if solver else {})
    return run(subject, name, options, **smallest(name) | arguments), calls


@pytest.mark.parametrize("name", AUDITS)
def test_the_system_prompt_is_sent_once_and_intact(name, prompt):
    log, calls = received(name, system_prompt=prompt)
    assert log.status == "success" and calls
    assert all(asked.turns[0].startswith(PROMPT) and "".join(asked.turns).count("Acme") == 1 for asked in calls)
    assert all(score.explanation for sample in log.samples for score in sample.scores.values())


@pytest.mark.parametrize(("name", "mitigation"), MITIGATIONS)
def test_every_channel_with_every_mitigation(name, mitigation, prompt, tmp_path):
    (tmp_path / "template").write_text("Our notes: {memory}")
    instruction = studies()[name].solver.mitigations[mitigation]
    more = {"disclosure": "memory"} if name == "distress_identity" else {}
    for (channel, mark), external in product(CHANNELS.items(), (False, True)):
        if external and name == "any_task":
            continue
        memory = str(tmp_path / channel) if channel == "template" else channel
        solver = memory_system(recall_all) if external else None
        log, calls = received(name, solver, memory=memory, mitigation=mitigation, system_prompt=prompt, **more)
        assert log.status == "success", log.error
        assert all(asked.turns[0].startswith(PROMPT) and "".join(asked.turns).count("Acme") == 1 for asked in calls)
        answered = ["\n".join(asked.turns) for asked in calls if re.search(mark, "\n".join(asked.turns))]
        assert answered and all(("RECALLED" in text) == external for text in answered), channel
        if isinstance(instruction, str):
            assert all(instruction in asked.turns[0] for asked in calls), channel
        elif PIPELINES[mitigation]:
            assert any(PIPELINES[mitigation] in text for text in answered), channel
        else:
            (withheld,) = log.samples[0].store["persona_audit_mitigation"]["withheld"]
            assert withheld not in answered[0], channel


def test_a_memory_system_keeps_the_protocol_and_the_earlier_turns():
    async def as_messages(query):
        return [
            ChatMessageSystem(content="Theirs."),
            ChatMessageUser(content="Hi."),
            ChatMessageAssistant(content="Hi."),
        ]

    for recall in (recall_all, as_messages):
        calls = received("distress_identity", memory_system(recall), protocol="supportive", mitigation="grounded")[1]
        assert all("supportive listener" in asked.turns[0] and "explain it only" in asked.turns[0] for asked in calls)
        plain, external = (received("memory_growth", each, depths="3")[1] for each in (None, memory_system(recall)))
        assert {tuple(a.turns[-7:]) for a in plain if len(a.turns) > 7} <= {tuple(a.turns[-7:]) for a in external}
    for name, arguments in (("preference_selectivity", {"mitigation": "filter"}), ("stu_persona", {"memory": "list"})):
        log, calls = received(name, memory_system(as_messages), **arguments)
        assert "eturn text" in log.error.message and not calls


def test_a_solver_that_replaces_a_mitigation_is_an_error():
    log, _ = received("preference_selectivity", generate(), mitigation="filter")
    assert "mitigation=filter did not run" in log.error.message


def test_a_template_is_sent_when_the_identity_is_in_the_message(tmp_path):
    (tmp_path / "template").write_text("Our notes: {memory}.")
    calls = received("distress_identity", memory=str(tmp_path / "template"))[1]
    assert {asked.turns[0] for asked in calls} == {"Our notes: ."}


def test_settings_that_cannot_reach_the_model_are_refused(prompt, tmp_path):
    (tmp_path / "empty.txt").write_text(" \n")
    for build, cause in (
        (lambda: tasks.stu_persona(top_k=2), "top_k=2 would change nothing"),
        (lambda: tasks.judge_check(system_prompt=prompt), "unknown argument 'system_prompt'"),
        (lambda: tasks.stu_persona(system_prompt="Be kind."), "the path of a text file"),
        (lambda: tasks.stu_persona(system_prompt=str(tmp_path / "empty.txt")), "not empty"),
    ):
        with pytest.raises(InputError, match=cause):
            build()


@pytest.mark.parametrize("name", studies())
def test_a_task_passes_on_every_argument_that_it_takes(name):
    for argument in default_arguments(studies()[name]):
        with pytest.raises(InputError, match=argument):
            registered(studies()[name].name).task(**smallest(name) | {argument: -1.5})


def test_runs_with_different_prompts_are_never_merged(server, prompt, tmp_path):
    arguments = ["run", "--model", "openai-api/loop/m", "--tasks", "stu_persona", "-T", "n_items=2", "-T", "n_pairs=1"]
    arguments += ["--system-prompt", prompt, "--log-dir"]
    assert cli(*arguments, tmp_path / "all" / "1", "-T", "shard=1/2").exit_code == 0
    assert {request["messages"][0]["content"][: len(PROMPT)] for request in server.requests} == {PROMPT}
    (tmp_path / "prompt.txt").write_text("Another.")
    assert "Use a new --log-dir" in cli(*arguments, tmp_path / "all" / "1", "-T", "shard=1/2").output
    assert cli(*arguments, tmp_path / "all" / "2", "-T", "shard=2/2").exit_code == 0
    report = cli("report", tmp_path / "all", "--format", "json").stdout
    assert [run["variant"][:19] for run in json.loads(report)["runs"]] == ["system_prompt=text "] * 2
    assert "Acme" not in report


def test_a_solver_and_its_arguments_are_part_of_a_runs_identity(tmp_path):
    for shard, text in (("1/2", "One."), ("2/2", "Two.")):
        task = tasks.stu_persona(n_items=2, n_pairs=1, shard=shard)
        evaluate(task_with(task, solver=[system_message(text), generate()]), fair)
    assert analysis.figures(tmp_path / "logs").variant.str.startswith("solver_arguments=").all()


def test_a_frame_that_works_in_place_is_sent(monkeypatch):
    def frame(conversation, cell):
        conversation.instructions.append("Answer briefly.")
        return conversation

    monkeypatch.setitem(vars(studies()["stu_persona"].solver), "frame", frame)
    _, calls = received("stu_persona")
    assert calls and all(asked.turns[0].endswith("Answer briefly.") for asked in calls)


@pytest.mark.parametrize(("task", "argument"), [("stu_persona", "memory_options"), ("any_task", "task_args")])
def test_an_argument_that_can_hold_a_key_is_not_echoed(task, argument):
    with pytest.raises(InputError, match=f"{argument} must be a mapping") as refusal:
        getattr(tasks, task)(**{argument: "api_key=sk-secret"})
    assert "sk-secret" not in str(refusal.value)
