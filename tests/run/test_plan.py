import json

import pytest

from tests.helpers import cli, run
from tests.scripted import biased


def planned(*arguments):
    return json.loads(cli("plan", "--tasks", "stu_persona", "--json", *arguments).stdout)["tasks"][0]


def test_calls_cost_and_power_of_the_standard_design():
    plan = planned("--input-price", 2, "--output-price", 10)
    assert plan["subject_calls"] == 3780
    assert plan["cost"] == pytest.approx((plan["tokens_in"] * 2 + plan["tokens_out"] * 10) / 1e6)
    assert plan["detectable"] == pytest.approx(0.026, abs=0.003)
    assert planned("--suite", "paper")["detectable"] > 0.037


def test_no_price_is_no_cost_and_not_zero():
    assert planned()["cost"] is None
    shown = cli("plan", "--suite", "quick").output
    assert "no price" in shown and "--grader-input-price" in shown


def test_a_pilot_gives_real_tokens_cut_offs_and_variation():
    pilot = run(lambda asked: ("...", "max_tokens") if asked.index == 0 else biased(asked), n_items=10)
    plan = planned("--pilot", pilot.location)
    assert (plan["tokens_in"], plan["tokens_out"], plan["cut_off"]) == (378_000, 37_800, 0.1)
    assert plan["detectable"] > 0.05


@pytest.mark.parametrize(("arguments", "cause"), [(["--tasks", "nope"], "unknown task"), (["-T", "n=1"], "argument n")])
def test_wrong_input_is_named(arguments, cause):
    done = cli("plan", *arguments)
    assert done.exit_code == 2 and cause in done.output


def test_a_pilot_with_short_memories_is_scaled_to_long_ones():
    pilot = run(biased, "memory_growth", n_items=2, sizes="5", depths="0")
    standard, same = (
        json.loads(cli("plan", "--tasks", "memory_growth", "--json", *more).stdout)["tasks"][0]
        for more in ((), ("-T", "n_items=2", "-T", "sizes=5", "-T", "depths=0"))
    )
    scaled = json.loads(cli("plan", "--tasks", "memory_growth", "--json", "--pilot", pilot.location).stdout)["tasks"][0]
    longer = standard["tokens_in"] / standard["subject_calls"] / (same["tokens_in"] / same["subject_calls"])
    assert longer > 3 and scaled["tokens_in"] == pytest.approx(100 * scaled["subject_calls"] * longer, rel=0.01)


def test_only_long_memories_can_use_a_providers_prompt_cache():
    plans = json.loads(cli("plan", "--tasks", "stu_persona,memory_growth", "--json").stdout)["tasks"]
    assert plans[0]["cacheable_calls"] == 0 < plans[1]["cacheable_calls"] < plans[1]["subject_calls"]
