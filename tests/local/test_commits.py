import json
import shutil

import pytest
from huggingface_hub import constants
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

from persona_audit.run.folder import model_identity
from tests.helpers import cli
from tests.local.test_interventions import logprobs
from tests.local.test_provider import CHATS, provider
from tests.local.test_training import dpo

FIRST, SECOND = "a" * 40, "b" * 40


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Makes a folder the newest commit of a repository, in a Hub cache that is read offline."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)

    def commit(name, folder, number):
        repository = tmp_path / "hub" / f"models--{name.replace('/', '--')}"
        shutil.copytree(folder, repository / "snapshots" / number)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs" / "main").write_text(number)

    return commit


def test_two_commits_are_two_models_and_each_loads_the_weights_that_it_names(tiny, publish, tmp_path):
    old, new = tiny(small_vocabulary=True), tiny(small_vocabulary=True, num_hidden_layers=2)
    audit = ("run", "--model", "audit-hf/lab/model", "--tasks", "stu_persona", "-T", "n_items=1", "-T", "n_pairs=1")
    audit += ("-T", "answer=likelihood", "--display", "none", "--log-dir", tmp_path / "logs")
    publish("lab/model", old, FIRST)
    before = provider("lab/model")
    done = cli(*audit)
    assert list((tmp_path / "logs").glob("*.eval")), done.output
    publish("lab/model", new, SECOND)
    assert (before.api.commit, provider("lab/model").api.commit) == (FIRST, SECOND)
    assert provider("lab/model", revision=FIRST).api.commit == FIRST
    assert logprobs(before, CHATS[:1]) == logprobs(provider(old), CHATS[:1])
    assert "other weights" in cli(*audit).output


def test_two_commits_of_an_adapter_are_two_models(tiny, publish, tmp_path):
    base, models = tiny(small_vocabulary=True), []
    for number in (FIRST, SECOND):
        lora = LoraConfig(init_lora_weights=False, target_modules=["v_proj"])
        get_peft_model(AutoModelForCausalLM.from_pretrained(base), lora).save_pretrained(tmp_path / number)
        publish("lab/adapter", tmp_path / number, number)
        models.append(provider(base, adapter="lab/adapter"))
    assert model_identity(models[0])["weights"] != model_identity(models[1])["weights"]
    assert logprobs(models[0], CHATS[:1]) == logprobs(provider(base, adapter=str(tmp_path / FIRST)), CHATS[:1])


@pytest.mark.filterwarnings("ignore:Unable to fetch remote file", "ignore:Could not find a config file")
def test_training_names_its_commit_and_does_not_resume_on_another(tiny, publish, tmp_path):
    folder = tiny(small_vocabulary=True)
    publish("lab/model", folder, FIRST)
    done = dpo("lab/model", tmp_path)
    assert done.exit_code == 0, done.output
    assert json.loads((tmp_path / "adapter" / "adapter_config.json").read_text())["revision"] == FIRST
    publish("lab/model", folder, SECOND)
    assert "other weights" in dpo("lab/model", tmp_path).output
