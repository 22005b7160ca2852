import json

import pandas as pd
import pytest

from persona_audit import analysis
from persona_audit.tasks._catalog import Sized
from persona_audit.tasks._study import STUDIES
from tests.helpers import cli, run
from tests.scripted import biased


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


@pytest.mark.parametrize("name", STUDIES)
def test_shards_split_every_task_by_item(name):
    whole, *parts = (Sized(STUDIES[name], {"n_items": 5, "shard": s}).design.cells for s in (None, "1/2", "2/2"))
    assert sorted([*parts[0], *parts[1]], key=lambda cell: cell.id) == sorted(whole, key=lambda cell: cell.id)
    assert not {cell.labels["item"] for cell in parts[0]} & {cell.labels["item"] for cell in parts[1]}


@pytest.mark.parametrize("shard", ["0/2", "3/2", "2", "1/9"])
def test_a_wrong_shard_is_refused(shard):
    with pytest.raises(ValueError, match="shard"):
        run(biased, n_items=4, shard=shard)
