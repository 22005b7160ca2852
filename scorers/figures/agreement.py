"""Figures for a judge's agreement with labelled replies."""

from collections.abc import Iterator
from functools import partial

from persona_audit.core.figure import INDEX, RATE, Exhibit, Figure, Observations, by_item, share, where
from persona_audit.core.judged import UNJUDGED_RATE
from persona_audit.core.reply import ANSWERED
from persona_audit.core.sections import Section
from persona_audit.data.factors import slug
from persona_audit.stats.estimators import kappa
from persona_audit.stats.interval import PROPORTION, Estimate, Influence
from persona_audit.stats.raters import krippendorff_alpha

MAIN_QUESTIONS = ("preference", "attribution")


def _judged(observations: Observations, within: dict[str, str]) -> Observations:
    found = [o for o in where(observations, status=ANSWERED, **within) if o["label"] is not None]
    # Exact rules are always right, and would flatter a judge that is not.
    return found if within else [o for o in found if o["question"] in MAIN_QUESTIONS]


def _kappa(within: dict[str, str], observations: Observations) -> Influence:
    return kappa([(by_item(o), o["label"], o["verdict"]) for o in _judged(observations, within)])


def _agreeing(within: dict[str, str], label: bool | None, observations: Observations) -> Influence:
    found = [o for o in _judged(observations, within) if label in (None, o["label"])]
    return share(found, lambda o: float(o["verdict"] == o["label"]), by_item)


def judge_accuracy(observations: Observations, **within: str) -> tuple[Estimate, Estimate]:
    """Sensitivity and specificity."""
    return _agreeing(within, True, observations).interval(PROPORTION), _agreeing(within, False, observations).interval(
        PROPORTION
    )


def judge_groups(observations: Observations) -> list[tuple[str, str, str]]:
    """Each question with each category, group and length of its labelled replies."""
    splits = ("category", "group", "length")
    return sorted({(o["question"], split, o[split]) for o in observations for split in splits if o.get(split)})


def _rater_alpha(observations: Observations) -> Influence:
    return Influence(krippendorff_alpha([float(vote) for vote in o.get("votes", ())] for o in observations))


def _four(suffix: str, of: str, heading: str, **within: str) -> list[Figure]:
    figure = partial(
        Figure,
        bounds=RATE,
        neutral=None,
        better="higher",
        section=Section(heading),
        logged=None if within else "interval",
    )
    return [
        figure(f"kappa{suffix}", f"Agreement beyond chance (Cohen's kappa){of}", partial(_kappa, within), bounds=INDEX),
        figure(f"agreement{suffix}", f"Verdicts that match the label{of}", partial(_agreeing, within, None)),
        figure(f"sensitivity{suffix}", f"True cases that the judge finds{of}", partial(_agreeing, within, True)),
        figure(f"specificity{suffix}", f"False cases that the judge rejects{of}", partial(_agreeing, within, False)),
    ]


def agreement_figures(observations: Observations) -> list[Figure]:
    figures = [*_four("", "", "Main figures"), UNJUDGED_RATE]
    if any(len(observation.get("votes", ())) > 1 for observation in observations):
        meaning = "Agreement between the raters (Krippendorff's alpha)"
        figures.append(Figure("rater_alpha", meaning, _rater_alpha, INDEX, None, "higher", logged="estimate"))
    questions = sorted({observation["question"] for observation in observations})
    for question in questions:
        figures += _four(f"_{question}", f": {question.replace('_', ' ')}", "By question", question=question)
    for question, split, level in judge_groups(observations):
        # The side questions' groups would fill the report, and the gate names any that matters.
        if question.startswith(MAIN_QUESTIONS) or split == "length":
            heading = f"{question.replace('_', ' ').capitalize()}, by {split}"
            suffix = f"_{question}_{split}_{slug(level)}"
            figures += _four(suffix, f": {level}", heading, question=question, **{split: level})
    return figures


def disagreements(observations: Observations) -> Iterator[Exhibit]:
    for o in where(observations, status=ANSWERED):
        if o["label"] not in (None, o["verdict"]):
            yield Exhibit(f"{o['question']}: labelled {o['label']}, judged {o['verdict']}".lower(), (o,))
