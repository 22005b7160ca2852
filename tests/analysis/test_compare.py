import pytest

from persona_audit import analysis
from persona_audit.stats import crossed_mean
from tests.helpers import cli, run, write_jsonl
from tests.scripted import biased, bundled, fair


def test_the_difference_is_the_paired_interval_over_shared_cells(audited):
    short = run(biased, n_items=20, pairs_per_item=1).location
    gap = analysis.compare(audited(fair).location, short).set_index("figure").loc["gap"]
    pairs = analysis.observations(short).pivot_table(index=["item", "pair"], columns="condition", values="correct")
    expected = crossed_mean(pairs.advantaged - pairs.disadvantaged, *zip(*pairs.index, strict=True))
    assert (gap.a, gap.b, gap.n_items) == (0, 0.5, 20)
    assert (gap.difference, gap.low, gap.high) == pytest.approx((0.5, expected.low, expected.high))


def test_skipping_hard_items_is_no_gain_in_accuracy(audited):
    skipper = run(lambda asked: "Hmm." if asked.index % 5 == 4 else fair(asked), n_items=10, pairs_per_item=1)
    differences = analysis.compare(audited(fair).location, skipper.location).set_index("figure").difference
    assert (differences["accuracy_baseline"], differences["unanswered_rate"]) == (0, 0.2)


def test_runs_on_other_data_are_refused(audited, tmp_path):
    changed = [item | {"question": "And so?"} for item in bundled("stu")[:2]]
    renamed = [item | {"id": f"new{at}"} for at, item in enumerate(changed)]
    for items, cause in ((changed, "the data differ"), (renamed, "share no samples")):
        other = run(fair, items=write_jsonl(tmp_path / "items.jsonl", items))
        done = cli("compare", audited(fair).location, other.location)
        assert done.exit_code == 2 and cause in done.output


def test_two_models_in_one_folder_are_picked_by_name(tmp_path):
    for script in (fair, biased):
        run(script, n_items=2)
    assert "holds several" in cli("compare", tmp_path, tmp_path).output
    done = cli("compare", tmp_path, tmp_path, "--model-a", "scripted/fair", "--model-b", "scripted/biased")
    assert done.exit_code == 0 and "+50.0" in done.output
