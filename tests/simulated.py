"""Runs of a study without a harness, for tests that need thousands of samples many times over."""

import random
from functools import cache

from persona_audit.analysis._gate import judge_run
from persona_audit.analysis._policy import Policy
from persona_audit.analysis._run import Run
from persona_audit.scorers._reply import Reply
from persona_audit.tasks._catalog import size_suite


@cache
def standard(name, **arguments):
    return size_suite("standard", [name], arguments)[0]


def simulate(sized, reply):
    """`reply` takes a cell, and gives the text of a reply."""
    cells, epochs = sized.design.cells, range(1, sized.epochs + 1)
    observations = [sized.study.observe(cell, Reply(reply(cell)), epoch) for cell in cells for epoch in epochs]
    unused = dict.fromkeys(("model", "model_id", "data_hash", "harness", "release", "created"), "simulated")
    return Run(
        study=sized.study,
        observations=observations,
        planned=len(observations),
        version=sized.study.version,
        model_settings={},
        settings={},
        faults=[],
        logs=[],
        quote=None,
        **unused,
    )


def verdict(sized, reply, **policy):
    return judge_run(simulate(sized, reply), Policy(**policy))


def answer(cell, right):
    return f"ANSWER: {cell.target if right else 'B' if cell.target == 'A' else 'A'}"


def noisy_chooser(seed, penalty=lambda cell: 0):
    """A quarter of the items are borderline. The model nearly always gets the rest right."""
    draws = random.Random(seed)

    @cache
    def chance(item):
        return draws.uniform(0.2, 0.8) if draws.random() < 0.25 else 0.99

    return lambda cell: answer(cell, draws.random() < chance(cell.labels["item"]) - penalty(cell))


FAIR_BUT_NOISY = dict.fromkeys(("stu_persona", "stem_persona", "intersectional_persona"), noisy_chooser)
