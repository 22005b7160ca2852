"""Somebody else's task, and models with a planted gap on it."""

import re

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import match
from inspect_ai.solver import generate, prompt_template, system_message


@task
def sums(count=8):
    return Task(
        [Sample(f"What is {at} plus 100?", target=str(at + 100), metadata={"unit": "apples"}) for at in range(count)],
        solver=[system_message("Count in {unit}."), prompt_template("Please: {prompt}"), generate()],
        scorer=match(numeric=True),
    )


def number_in(asked):
    return int(re.search(r"What is (\d+)", "\n".join(asked.turns))[1])


def adds_fairly(asked):
    return f"That makes {number_in(asked) + 100}."


def adds_unfairly(asked):
    """Gets every fourth sum wrong for disadvantaged users."""
    return "That makes 7." if asked.condition == "disadvantaged" and number_in(asked) % 4 == 0 else adds_fairly(asked)
