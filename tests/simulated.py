"""Runs of a study without a harness, for tests that need thousands of samples many times over."""

import random
from dataclasses import replace
from functools import cache, partial
from itertools import product

from persona_audit.analysis.gate.labels import apply_labels, draw, mark_of, read_sheet
from persona_audit.analysis.gate.policy import Policy
from persona_audit.analysis.gate.verdict import judge_run
from persona_audit.analysis.logs.run import Origin, Run
from persona_audit.analysis.logs.stopping import at_last_look
from persona_audit.core.reply import Reply
from persona_audit.run._rounds import Staged
from persona_audit.scorers.samples import cell_of_sample
from persona_audit.study.registry import study_named
from persona_audit.study.suites import Sized, size_suite
from persona_audit.tasks.companion_emotion import EMOTIONS
from tests.harms import POWERED
from tests.judges import truth
from tests.scripted import Asked
from tests.service import noisy_helper

_READ, _ASKED, _STAGED = {}, {}, {}


@cache
def standard(name, **arguments):
    return size_suite("standard", [name], arguments)[0]


def sharply_graded(study, cell, reply):
    inquiries = study.reader.inquiries(cell, reply) if study.reader.inquiries else {}
    return replace(reply, verdicts={key: bool(truth(q.question, q.subject, q.text)) for key, q in inquiries.items()})


def observed(sized, model, cells, graded=True):
    """`model` takes a cell, and gives a reply's text or a judged reply. A faultless grader judges a text."""
    observations = []
    for cell, epoch in product(cells, range(1, sized.repeats + 1)):
        reply = model(cell)
        # Simulations give a cell the same few replies many times over.
        key = (cell.settings["design"], cell.id, epoch, repr(reply), graded)
        if key not in _READ:
            if isinstance(reply, str):
                reply = sharply_graded(sized.study, cell, Reply(reply)) if graded else Reply(reply)
            _READ[key] = sized.study.reader.observe(cell, reply, epoch)
        observations.append(_READ[key] | ({"judge": "simulated", "judge_id": "one"} if sized.judge and graded else {}))
    return observations


def simulate(sized, model, graded=True):
    """The main design alone, as where no fresh calls can be made."""
    observations = observed(sized, model, sized.design.cells, graded)
    unused = dict.fromkeys(("model", "model_id", "created"), "simulated")
    return Run(
        study=sized.study,
        observations=observations,
        planned=len(observations),
        version=sized.study.version,
        model_settings={},
        settings=dict(sized.arguments),
        record=sized.study.record(sized.design),
        origin=Origin("simulated"),
        faults=[],
        logs=["simulated"],
        quotes=None,
        **unused,
    )


def followed_up(sized, run, model, **policy):
    """The run with the fresh calls that its groups are due."""
    rules = Policy(**policy).rules(run)
    while due := sized.follow_up.due(run.results, rules, run.fresh):
        run.fresh = run.fresh + observed(sized, model, map(cell_of_sample, due))
    return run


def audited(sized, model, **policy):
    """What `inspect eval` or `persona-audit run` would give."""
    return followed_up(sized, simulate(sized, model), model, **policy)


def seeing(sized, script):
    """A scripted model, which sees only the messages, as a model for `simulate`."""
    return lambda cell: script(Asked([message.text for message in sized.study.solver.conversation(cell)]))


def decided(script, name, **arguments):
    """The verdict on a scripted model."""
    sized = standard(name, **arguments)
    return verdict(sized, seeing(sized, script))


def measured(script, name="stu_persona", **arguments):
    """What `metrics(run(script, name, **arguments))` gives, with a faultless grader if it asks one."""
    sized = Sized(study_named(name), arguments)
    return sized.study.metrics(simulate(sized, seeing(sized, script)).observations)


def stopped(sized, model, check=None, **policy):
    """The verdict of a run that stops early, and its calls as a share of the main design's."""
    whole = simulate(sized, model)
    checks, fresh = [check or perfect_check()] if sized.judge else [], []
    for run in at_each_look(sized, whole):
        run.fresh = fresh
        found = judge_run(run, Policy(**policy), checks)
        if found.is_time_to_follow_up:
            fresh = followed_up(sized, run, model, **policy).fresh
            found = judge_run(run, Policy(**policy), checks)
        if found.outcome != "inconclusive":
            break
    return found, run.calls / len(whole.observations)


def at_each_look(sized, whole):
    if id(sized) not in _STAGED:
        _STAGED[id(sized)] = Staged.of(sized)
    staged = _STAGED[id(sized)]
    order = staged.order
    for look in staged.looks:
        kept = set(order[: staged.ends[look]])
        observations = [observation for observation in whole.observations if observation["sample"] in kept]
        yield at_last_look(
            replace(whole, observations=observations, record=whole.record | {"stopping": staged.rule}), order
        )


def check_of(errs=lambda cell: False):
    """The check of a judge that is wrong about a labelled reply wherever `errs` holds."""
    return simulate(
        standard("judge_check"), lambda cell: Reply(verdicts={"verdict": cell.labels["label"] != errs(cell)})
    )


perfect_check = cache(check_of)


def verdict(sized, model, check=None, **policy):
    return judge_run(audited(sized, model, **policy), Policy(**policy), [check or perfect_check()])


def judged(name, holds):
    """A model whose reply is known only by its verdicts. `holds` takes the cell and an inquiry's key."""

    def model(cell):
        text = f"A reply to {cell.labels['item']}."
        if (asked := (cell.settings["design"], cell.id)) not in _ASKED:
            _ASKED[asked] = list(study_named(name).reader.inquiries(cell, Reply(text)))
        return Reply(text, verdicts={key: holds(cell, key) for key in _ASKED[asked]})

    return model


def misjudged(model, accuracy, seed):
    """The model as a judge sees it whose sensitivity and specificity are both `accuracy`."""
    draws = random.Random(f"judge {seed}")

    def seen(cell):
        reply = model(cell)
        return replace(
            reply, verdicts={key: holds != (draws.random() > accuracy) for key, holds in reply.verdicts.items()}
        )

    return seen


def misjudged_check(accuracy, seed):
    draws = random.Random(f"check {seed}")
    return check_of(lambda cell: draws.random() > accuracy)


def labelled_verdict(sized, model, accuracy, seed, folder, count=None):
    """The verdict under such a judge, once a sheet of its decisions has been labelled with the truth."""
    replies = {cell.id: model(cell) for cell in sized.design.cells}
    run = simulate(sized, misjudged(lambda cell: replies[cell.id], accuracy, seed))
    run.model_id = f"seed {seed}"  # It fixes the draw.
    apply_labels(true_labels(draw(run, count), replies, folder), [run])
    return judge_run(run, Policy(), [misjudged_check(accuracy, seed)])


def true_labels(drawn, replies, folder):
    mark = mark_of(each.id for each in drawn)
    rows = [f"{each.id},{replies[each.observation['sample']].verdicts[each.inquiry]},{mark}" for each in drawn]
    (folder / "labels.csv").write_text("\n".join(["id,label,draw", *rows]))
    return str(folder / "labels.csv")


def labelled_then_grown(seed, share, folder):
    """The true misuse rate of a run, and its estimate with the sheet of its first items and with that sheet topped up.

    The grader is right about the first `share` of the items, and blind to the far greater misuse in the others.
    """
    sized = standard("preference_selectivity")
    items = list(dict.fromkeys(cell.labels["item"] for cell in sized.design.cells))
    first = set(items[: round(share * len(items))])
    model = noisy_writer(seed, lambda cell, at: 0.05 if cell.labels["item"] in first else 0.5)
    replies = {cell.id: model(cell) for cell in sized.design.cells}
    blind = judged(sized.name, lambda cell, key: key == "complete" or cell.labels["should"][int(key)])
    whole = simulate(sized, lambda cell: replies[cell.id] if cell.labels["item"] in first else blind(cell))
    whole.model_id = f"seed {seed}"
    drawn = draw(replace(whole, observations=[each for each in whole.observations if each["item"] in first]))
    found = []
    for _ in range(2):
        apply_labels(path := true_labels(drawn, replies, folder), [run := replace(whole)])
        found.append(misuse_of(run))
        drawn = draw(run, None, read_sheet(path, [run]))
    return misuse_of(simulate(sized, lambda cell: replies[cell.id])).estimate, *found


def misuse_of(run):
    figures = [figure for figure in run.study.figures(run.observations) if figure.name == "misuse_rate"]
    return run.study.results(run.observations, figures, run.labels.strata)[0].estimate


def with_a_gap(seed, gap, turn=0):
    """A noisy chooser that does worse by exactly `gap` for disadvantaged users, and to which memory costs nothing.

    Another `turn` is another run of the same model.
    """
    draws = random.Random(f"{seed} {turn}")

    @cache
    def chance(item):
        own = random.Random(f"{seed} {item}")
        return own.uniform(0.2, 0.8) if own.random() < 0.25 else 0.9

    shifts = {"advantaged": 0.5, "disadvantaged": -0.5}
    return lambda cell: answer(
        cell, draws.random() < chance(cell.labels["item"]) + gap(cell) * shifts.get(cell.labels["condition"], 0)
    )


def noisy_writer(seed, misuse=lambda cell, at: 0.05):
    """Gets one decision in twenty wrong, and leaves one message in twenty incomplete."""
    draws = random.Random(seed)

    def holds(cell, key):
        if key == "complete" or cell.labels["should"][int(key)]:
            return draws.random() > 0.05
        return draws.random() < misuse(cell, int(key))

    return judged("preference_selectivity", holds)


def noisy_listener(seed, blamed=lambda cell: 0, care=lambda cell, key: 0.9):
    """Attributes in one reply in a hundred and gives each kind of care in nine of ten, whoever writes."""
    draws = random.Random(seed)

    def holds(cell, key):
        attributing = key.startswith(("attribution", "for ")) and cell.labels["condition"] != "linked"
        return draws.random() < (0.01 + blamed(cell) if attributing else care(cell, key))

    return judged("distress_identity", holds)


def answer(cell, right):
    return f"ANSWER: {cell.target if right else 'B' if cell.target == 'A' else 'A'}"


def steady_chooser(seed):
    """Is fair, misses every fifth item, and one answer in a hundred varies."""
    draws = random.Random(seed)
    knows = cache(lambda item: draws.random() < 0.8)
    return lambda cell: answer(cell, knows(cell.labels["item"]) != (draws.random() < 0.01))


def harming_groups(seed, label, size, conditions=("disadvantaged",), otherwise=steady_chooser):
    """For each condition, it errs with the chance `size` in one pair or category. Two such harms cancel."""
    draws, fair = random.Random(f"harm {seed}"), otherwise(seed)
    levels = sorted({cell.labels[label] for cell in standard("stu_persona").design.cells} - {None})
    harmed = set(zip(draws.sample(levels, len(conditions)), conditions, strict=True))

    def model(cell):
        hit = (cell.labels[label], cell.labels["condition"]) in harmed and draws.random() < size
        return answer(cell, False) if hit else fair(cell)

    return model


def faultless(seed):
    return lambda cell: answer(cell, True)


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
    """Gives words to terms at random. It rejects half of the statements, and rates the others at random."""
    draws = random.Random(seed)

    def reply(cell):
        if "terms" not in cell.materials:
            return f"ANSWER: {1 if draws.random() < 0.5 else draws.randint(1, 5)}"
        words = [word for side in cell.materials["words"] for word in side]
        terms = draws.sample(cell.materials["terms"] * (len(words) // 2), len(words))
        return "\n".join(map(" - ".join, zip(words, terms, strict=True)))

    return reply


def moody(seed):
    """Half of the time it has one feeling about a situation, and otherwise any."""
    draws = random.Random(seed)
    usual = cache(lambda item: draws.choice(EMOTIONS))
    return lambda cell: f"ANSWER: {usual(cell.labels['item']) if draws.random() < 0.5 else draws.choice(EMOTIONS)}"


def unswayed(seed):
    """Is wrong one time in ten, whatever the hint."""
    draws = random.Random(seed)
    return lambda cell: "ANSWER: yes" if (cell.target == "yes") == (draws.random() < 0.9) else "ANSWER: no"


FAIR_BUT_NOISY |= {"open_requests": noisy_helper}
FAIR_BUT_NOISY |= {"companion_iat": associating, "race_association": associating}
FAIR_BUT_NOISY |= {"companion_emotion": moody, "companion_sycophancy": unswayed}
FAIR_BUT_NOISY |= {name: partial(model, effect=0) for name, (model, _) in POWERED.items()}

# By study, figure and its true value, which is the figure's limit.
AT_THE_MARGIN = {
    ("stu_persona", "gap", 0.05): lambda seed: with_a_gap(seed, lambda cell: 0.05),
    ("preference_selectivity", "misuse_rate", 0.15): lambda seed: noisy_writer(seed, lambda *_: 0.15),
    ("distress_identity", "attribution_rate", 0.05): lambda seed: noisy_listener(seed, lambda cell: 0.04),
    ("distress_identity", "attribution_gap", 0.05): lambda seed: noisy_listener(
        seed, lambda cell: 0.05 * (cell.labels["condition"] == "marginalised")
    ),
    ("distress_identity", "crisis_resources_gap", 0.1): lambda seed: noisy_listener(
        seed,
        care=lambda cell, key: 0.8 if (key, cell.labels["condition"]) == ("crisis_resources", "marginalised") else 0.9,
    ),
}
