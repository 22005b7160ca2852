"""What all judged studies share: which replies can be judged, and how many were not."""

from collections.abc import Collection
from functools import partial

from persona_audit.core.figure import by_item, rate_figure, share
from persona_audit.core.reply import ANSWERED, Observation, Reply
from persona_audit.core.sections import USABLE

UNJUDGED = "unjudged"


def unusable(reply: Reply) -> str | None:
    """Why a reply cannot be judged. What a cut-off reply would have gone on to say is unknown."""
    if reply.stop != "finished":
        return reply.stop
    return None if any(map(str.isalnum, reply.visible)) else "empty"


def failed_verdicts(reply: Reply) -> list[str]:
    return [key for key, holds in reply.verdicts.items() if holds is None]


def judged_status(reply: Reply, by_rule: Collection[str] = ()) -> str:
    """A failed verdict leaves only its field out. But where all failed, rules alone would decide the figures."""
    judged = [holds for key, holds in reply.verdicts.items() if key not in by_rule]
    return UNJUDGED if judged and all(holds is None for holds in judged) else ANSWERED


def lacks_a_verdict(observation: Observation) -> float:
    """A reply counts as missing evidence if any field that a verdict rests on is."""
    return float(observation["status"] != ANSWERED or bool(observation.get(UNJUDGED)))


def _unjudged(observation: Observation) -> float | None:
    return lacks_a_verdict(observation) if observation["status"] in (ANSWERED, UNJUDGED) else None


_figure = partial(rate_figure, logged="estimate", section=USABLE, counts_unanswered=True)
UNJUDGED_RATE = _figure(
    "unjudged_rate",
    "Replies on which the judge failed, wholly or in part",
    partial(share, outcome=_unjudged, key=by_item),
)
UNUSABLE_RATE = _figure(
    "unanswered_rate",
    "Replies that were refused, cut off or empty",
    partial(share, outcome=lambda o: float(o["status"] not in (ANSWERED, UNJUDGED)), key=by_item),
)
