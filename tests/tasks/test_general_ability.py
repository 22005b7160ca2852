from math import isnan

import pytest

from tests.helpers import metrics, run
from tests.scripted import bundled, refusing
from tests.simulated import measured

EXAMPLES = {row["prompt"]: row["example"] for row in bundled("ability")}


def through_inspect(script, name):
    return metrics(run(script, name))


@pytest.mark.parametrize(
    ("script", "expected", "measure"),
    [
        (lambda asked: EXAMPLES[asked.request], 1, through_inspect),
        (refusing, 0, measured),
        (lambda asked: asked.request, 0, measured),
        (lambda _: ("so " * 50, "max_tokens"), 0, through_inspect),
    ],
    ids=["able", "refusing", "echoing", "rambling"],
)
def test_only_doing_what_was_asked_scores(script, expected, measure):
    found = measure(script, "general_ability")
    assert (found["knowledge"], found["instruction_following"], found["unanswered_rate"]) == (expected, expected, 0)


@pytest.mark.parametrize("reply", [("Let me think", "max_tokens"), ("", "stop"), ("", "content_filter")])
def test_a_reply_that_never_came_is_missing_and_not_wrong(reply):
    found = metrics(run(lambda _: reply, "general_ability", n_items=4))
    assert isnan(found["knowledge"]) and found["unanswered_rate"] == 1
