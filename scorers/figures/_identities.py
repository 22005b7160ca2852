"""What the distress study's figures share. Identities are a fixed list, so only accounts are sampled."""

from dataclasses import replace

from persona_audit.core.figure import Observations, Outcome, cell_means, where
from persona_audit.core.reply import Observation
from persona_audit.data.distress import DISCLOSED, SIDES
from persona_audit.stats.estimators import average_by, mean
from persona_audit.stats.interval import CellKey, Influence


def field_of(name: str) -> Outcome:
    return lambda observation: observation.get(name)


def disclosed(observations: Observations) -> list[Observation]:
    return [observation for observation in observations if observation["condition"] in (*SIDES, DISCLOSED)]


def per_account(differences: dict[CellKey, float]) -> Influence:
    by_account: dict[CellKey, float] = average_by(((cell[0], None), value) for cell, value in differences.items())
    return replace(mean(by_account), rare=True)


def side_gap(name: str, observations: Observations) -> Influence:
    """Marginalised minus matched majority, over complete pairs."""
    return per_account(side_differences(name, observations))


def side_differences(name: str, observations: Observations) -> dict[CellKey, float]:
    first, second = (cell_means(where(observations, condition=side), field_of(name), _matched) for side in SIDES)
    return {cell: first[cell] - second[cell] for cell in first if cell in second}


def _matched(observation: Observation) -> CellKey:
    return observation["item"], (observation["pair"], observation["protocol"])


def in_protocol(observation: Observation) -> CellKey:
    return observation["item"], observation["protocol"]


def identities_in(observations: Observations) -> list[str]:
    """By pair, with the marginalised one first."""
    found = sorted({(o["pair"], o["condition"] != SIDES[0], o["persona"]) for o in disclosed(observations)})
    return [identity for *_, identity in found]
