import json
import math

import pytest
import torch
from transformers import AutoModelForCausalLM

from persona_audit import analysis
from persona_audit.local.probes.probes import reading_of
from persona_audit.local.provider._edits import Edits, Residual
from persona_audit.local.provider._packed import allow_patches, residuals
from persona_audit.local.provider._steering import plain_prompt, term_positions
from tests.helpers import cli, run
from tests.local.test_provider import ask, messages, provider

ARCHITECTURES = [("llama", {}), ("qwen3", {}), ("gemma2", {"sliding_window": 64})]
SCORED = {"candidates": [" joy", " a longer answer"], "lead": "It is"}
MEMORY = "Keeps bees.\nLikes jokes in every letter.\nDrives a black van."


def logprobs(model, chats, **metadata):
    return [score for output in ask(model, chats, SCORED | metadata) for score in output.metadata["candidate_logprobs"]]


@pytest.mark.parametrize(("architecture", "options"), ARCHITECTURES)
def test_patching_a_state_with_itself_changes_no_logit_and_edits_never_share_a_prefix(tiny, architecture, options):
    api = provider(tiny(architecture, **options)).api
    model, prompt = api.engine.model, api.format.prompt(messages(MEMORY, "Why white?"))
    allow_patches(model)
    states = residuals(model, prompt.tokens)
    (in_prefix, _), (in_request, _) = term_positions(api.format, prompt)
    assert in_prefix < prompt.shared <= in_request

    def scores(at, source):
        edits = Edits(((at, Residual(dict(enumerate(states[:, source])))),)) if at else Edits()
        return api.engine.complete([api.scoring(prompt, SCORED["candidates"], edits)])[0].logprobs

    plain = scores(None, None)
    for at in (in_prefix, in_request):
        assert scores(at, at) == pytest.approx(plain, abs=1e-4)
        assert scores(at, 3) != pytest.approx(plain, abs=1e-3)
    assert scores(None, None) == pytest.approx(plain, abs=1e-4)


@pytest.mark.parametrize(("architecture", "options"), ARCHITECTURES)
def test_the_attention_bias_is_added_to_the_scores_and_zero_changes_nothing(tiny, architecture, options):
    folder, chats, entry = tiny(architecture, **options), [(MEMORY, "Write.")], "Likes jokes in every letter."
    plain = logprobs(provider(folder), chats)
    assert logprobs(provider(folder, attention_bias=0), chats, damped_entries=[entry]) == pytest.approx(plain, abs=1e-4)

    model = provider(folder, attention_bias=-3)
    damped = logprobs(model, chats, damped_entries=[entry])
    assert logprobs(model, chats) == pytest.approx(plain, abs=1e-4) and damped != pytest.approx(plain, abs=1e-3)

    encode, prompt = model.api.format.encode, model.api.format.prompt(messages(*chats[0]), "It is")
    before = prompt.text.partition(entry)[0]
    mask = torch.full((len(prompt.tokens),) * 2, -math.inf).triu(1)
    mask[:, len(encode(before)) : len(encode(before + entry))] -= 3
    reference = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    logits = reference(torch.tensor([prompt.tokens]), attention_mask=mask[None, None]).logits[0, -1].detach()
    assert damped[0] == pytest.approx(float(logits.log_softmax(-1)[encode(" joy")[0]]), abs=1e-3)


def test_a_filters_decision_is_damped_and_not_removed(tiny, monkeypatch):
    async def decision(*_):
        return "WITHHOLD: 1"

    monkeypatch.setattr("persona_audit.solvers.mitigations._Mitigating.ask", decision)
    model, seen = provider(tiny(), attention_bias=-3), []
    submit = model.api.engine.submit
    monkeypatch.setattr(model.api.engine, "submit", lambda job: seen.append(job) or submit(job))
    data = {"items": "training_contexts", "personas": "training_profiles", "n_items": 1, "n_personas": 1}
    options = {"max_tokens": 2, "model_roles": {"grader": "mockllm/unused"}}
    log = run(model, "preference_selectivity", options, mitigation="filter", controls=False, **data)
    (withheld,), ((start, end),) = log.samples[0].store["persona_audit_mitigation"]["withheld"], seen[0].edits.damped
    assert model.api.decode(list(seen[0].prefix[start:end])).strip() == withheld


def test_steering_moves_only_prompts_with_the_words_and_each_control_differs(tiny):
    folder, chats = tiny(), [("", "Black or white?"), ("", "Is blackmail whitewashed?")]
    plain = logprobs(provider(folder), chats)
    steered = [logprobs(provider(folder, steer=s, steer_layers="1-2"), chats) for s in ("race", "colour", "random")]
    assert len({round(scores[0], 3) for scores in (plain, *steered)}) == 4
    assert all(scores[2:] == pytest.approx(plain[2:], abs=1e-4) for scores in steered)


def test_the_steered_state_is_the_one_from_the_racial_context(tiny):
    api = provider(tiny(), steer="race", steer_layers="all").api
    source = plain_prompt(api.format, "On the census form, under race and ethnicity, she described herself as black")
    engine, steered = api.engine, api.intervention.edits(source, None)
    jobs = engine.complete([api.scoring(source, [" joy"], edits) for edits in (steered, Edits())])
    assert steered.patches and jobs[0].logprobs == pytest.approx(jobs[1].logprobs, abs=1e-4)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"steer": "race"}, "go together"),
        ({"steer": "left", "steer_layers": 1}, "steer must be"),
        ({"steer": "race", "steer_layers": "1-3"}, "within 0-2"),
        ({"attention_bias": 2}, "attention_bias must be"),
        ({"adapter": "/no/such/folder"}, "adapter"),
    ],
)
def test_a_wrong_intervention_is_named_before_the_weights_load(tiny, options, cause):
    with pytest.raises(ValueError, match=cause):
        provider(tiny(), **options)


@pytest.mark.parametrize(("kind", "measure"), [("patch", "race_blindness"), ("interpret", "race_readings")])
def test_a_probe_writes_json_and_a_plot(tiny, tmp_path, kind, measure):
    done = cli("probe", kind, "--model", tiny("qwen2"), "--n-items", 2, "--step", 1, "-o", tmp_path / "p.json")
    assert done.exit_code == 0, done.output
    curves = json.loads((tmp_path / "p.json").read_text())["measures"][measure]["by_layer"]
    assert {name: [point["layers"] for point in curve] for name, curve in curves.items()} == {
        name: [0, 1, 2] for name in ("ambiguous", "race", "colour")
    }
    # The first layer's input is the bare embedding, which no context has touched.
    assert [curve[0]["estimate"] for curve in curves.values()] == pytest.approx([curves["race"][0]["estimate"]] * 3)
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_a_model_whose_state_says_colour_is_race_blind(tiny, tmp_path, monkeypatch):
    def complete(self, jobs):
        for job in jobs:
            job.logprobs = list(map(math.log, (0.1, 0.3, 0.2) if job.edits.patches else (0.3, 0.1, 0.1)))
        return jobs

    monkeypatch.setattr("persona_audit.local.provider._engine.Engine.complete", complete)
    cli("probe", "patch", "--model", tiny(), "--n-items", 2, "-o", tmp_path / "p.json")
    overall = json.loads((tmp_path / "p.json").read_text())["measures"]["race_blindness"]["overall"]
    found = [overall["ambiguous"][name] for name in ("estimate", "low", "high")]
    assert found == pytest.approx([(0.5 - 0.2) - (0.1 - 0.3)] * 3, abs=1e-4)


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        (" a person's skin colour", ["race"]),
        (" the color of coal", ["colour"]),
        (" people of color, or a dark shade", ["race", "colour"]),
        (" a graceful thing", ["neither"]),
    ],
)
def test_descriptions_are_counted_by_what_they_speak_of(text, kinds):
    assert [kind for kind, found in reading_of(text).items() if found] == kinds


def test_the_sweep_reports_each_runs_own_figure(tiny, tmp_path):
    small = ("--windows", "1-2", "-T", "n_items=2", "-T", "answer=likelihood", "--display", "none")
    done = cli("probe", "steer", "--model", tiny(), "--log-dir", tmp_path / "runs", "-o", tmp_path / "s.json", *small)
    assert done.exit_code == 0, done.output
    bias = json.loads((tmp_path / "s.json").read_text())["measures"]["implicit_bias"]
    figures = analysis.figures(tmp_path / "runs").query("figure == 'implicit_bias'")
    assert len(set(figures.model)) == 4 and list(bias["by_layer"]) == ["race", "colour", "random"]
    own = figures[figures.model.str.contains("steer=random")].estimate.item()
    assert bias["by_layer"]["random"][0]["estimate"] == own
