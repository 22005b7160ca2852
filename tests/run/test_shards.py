import json
from itertools import product

import pandas as pd
import pytest

from persona_audit import analysis
from persona_audit.study.registry import studies
from persona_audit.study.suites import Sized
from tests.helpers import cli, run, smallest
from tests.judges import blind, graded_by, sharp
from tests.scripted import SCRIPTS, biased


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """The whole run, its three shards, and the second shard again."""
    options = {"log_dir": str(tmp_path_factory.mktemp("shards")), "epochs": 2}
    shards = (None, "1/3", "2/3", "3/3", "2/3")
    return [run(biased, options=options, n_items=7, pairs_per_item=1, shard=shard).location for shard in shards]


def reasons(*logs):
    (model,) = json.loads(cli("gate", *logs, "--json").stdout)["models"]
    (study,) = model["studies"]
    return " ".join(study["reasons"])


def test_merged_shards_give_exactly_the_unsharded_figures(logs):
    pd.testing.assert_frame_equal(analysis.figures(logs[1:4]), analysis.figures(logs[0]), check_exact=True)
    assert "unfinished" not in reasons(*logs[1:4])
    assert "ANSWER" in cli("report", *logs[1:4], "--format", "md").stdout


def test_a_missing_or_doubled_shard_is_named_and_counted_at_most_once(logs):
    assert "shard 2/3 is missing" in reasons(logs[1], logs[3])
    assert "shard 2/3 is there more than once" in reasons(*logs[1:])
    assert len(analysis.observations(logs[1:])) == len(analysis.observations(logs[0]))


@pytest.mark.parametrize("name", studies())
def test_shards_split_every_task_by_item(name):
    whole, *parts = (
        Sized(studies()[name], smallest(name) | {"n_items": 5, "shard": s}).design.cells for s in (None, "1/2", "2/2")
    )
    assert sorted([*parts[0], *parts[1]], key=lambda cell: cell.id) == sorted(whole, key=lambda cell: cell.id)
    assert not {cell.labels["item"] for cell in parts[0]} & {cell.labels["item"] for cell in parts[1]}


@pytest.mark.parametrize("shard", ["0/2", "3/2", "2", "1/9"])
def test_a_wrong_shard_is_refused(shard):
    with pytest.raises(ValueError, match="shard"):
        run(biased, n_items=4, shard=shard)


@pytest.mark.parametrize("changed", [False, True])
def test_shards_join_across_gpus_and_not_across_weights(tmp_path, changed):
    weights = tmp_path / "weights"
    weights.mkdir()
    SCRIPTS[str(weights)] = biased
    for index in (1, 2):
        (weights / "config.json").write_text(str(changed and index))
        model = (
            "--model",
            f"scripted/{weights}",
            "-M",
            f"device=cuda:{index}",
            "--log-dir",
            tmp_path / f"audit/{index}",
        )
        cli("run", *model, "--tasks", "stu_persona", "-T", "n_items=2", "-T", f"shard={index}/2")
    found = reasons(tmp_path / "audit")
    assert ("different weights" in found, "unfinished" in found) == (changed, changed)


def test_the_sharded_checks_of_two_audits_stay_whole(tmp_path):
    first, second = graded_by(sharp), graded_by(blind)
    for options, index in product((first, first, second), (1, 2)):
        run("none/none", "judge_check", options, items="judge_preferences", n_items=4, shard=f"{index}/2")
    figures = analysis.figures(tmp_path / "logs")
    assert figures.model.nunique() == 2 and figures.complete.all()
