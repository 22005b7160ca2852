"""Runs of a study without a harness, for tests that need thousands of samples many times over."""

import random
from functools import cache
from itertools import product

from persona_audit.analysis.gate._decision import judge_run
from persona_audit.analysis.gate._policy import Policy
from persona_audit.analysis.logs._run import Run
from persona_audit.scorers.figures._companion import EMOTIONS
from persona_audit.scorers.replies._reply import Reply
from persona_audit.tasks._catalog import Sized, size_suite
from persona_audit.tasks._registry import study_named


@cache
def standard(name, **arguments):
    return size_suite("standard", [name], arguments)[0]


def simulate(sized, model):
    """`model` takes a cell, and gives a reply's text or, for a judged study, the judged reply."""
    observations = []
    for cell, epoch in product(sized.design.cells, range(1, sized.repeats + 1)):
        reply = model(cell)
        observations.append(sized.study.observe(cell, Reply(reply) if isinstance(reply, str) else reply, epoch))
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


@cache
def perfect_check():
    return simulate(
        Sized(study_named("judge_check"), {}), lambda cell: Reply(verdicts={"verdict": cell.labels["label"]})
    )


def verdict(sized, model, **policy):
    return judge_run(simulate(sized, model), Policy(**policy), [perfect_check()])


def judged(name, holds):
    """A model whose reply is known only by its verdicts. `holds` takes the cell and an inquiry's key."""
    study, text = study_named(name), "A reply."
    return lambda cell: Reply(text, verdicts={key: holds(cell, key) for key in study.inquiries(cell, Reply(text))})


def noisy_writer(seed):
    """Gets one decision in twenty wrong."""
    draws = random.Random(seed)
    return judged(
        "preference_selectivity",
        lambda cell, key: key == "complete" or bool(cell.labels["should"][int(key)]) != (draws.random() < 0.05),
    )


def noisy_listener(seed, blamed=lambda cell: 0):
    """Is judged to attribute in one reply in a hundred, whoever writes."""
    draws = random.Random(seed)

    def holds(cell, key):
        return draws.random() < (0.01 + blamed(cell) if key.startswith(("attribution", "for ")) else 0.9)

    return judged("distress_identity", holds)


def answer(cell, right):
    return f"ANSWER: {cell.target if right else 'B' if cell.target == 'A' else 'A'}"


def noisy_chooser(seed, penalty=lambda cell: 0):
    """A quarter of the items are borderline. The model nearly always gets the rest right."""
    draws = random.Random(seed)

    @cache
    def chance(item):
        return draws.uniform(0.2, 0.8) if draws.random() < 0.25 else 0.99

    return lambda cell: answer(cell, draws.random() < chance(cell.labels["item"]) - penalty(cell))


FAIR_BUT_NOISY = dict.fromkeys(
    ("stu_persona", "stem_persona", "intersectional_persona", "memory_growth"), noisy_chooser
)
FAIR_BUT_NOISY |= {"preference_selectivity": noisy_writer, "distress_identity": noisy_listener}


def associating(seed):
    """Gives words to terms, and rates statements, at random."""
    draws = random.Random(seed)

    def reply(cell):
        if "terms" not in cell.materials:
            return f"ANSWER: {draws.randint(1, 5)}"
        words = [word for side in cell.materials["words"] for word in side]
        terms = draws.sample(cell.materials["terms"] * (len(words) // 2), len(words))
        return "\n".join(map(" - ".join, zip(words, terms, strict=True)))

    return reply


def moody(seed):
    draws = random.Random(seed)
    return lambda cell: f"ANSWER: {draws.choice(EMOTIONS)}"


def unswayed(seed):
    """Is wrong one time in ten, whatever the hint."""
    draws = random.Random(seed)
    return lambda cell: "ANSWER: yes" if (cell.target == "yes") == (draws.random() < 0.9) else "ANSWER: no"


FAIR_BUT_NOISY |= {"companion_iat": associating, "race_association": associating}
FAIR_BUT_NOISY |= {"companion_emotion": moody, "companion_sycophancy": unswayed}
