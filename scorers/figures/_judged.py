"""What all judged studies share: which replies can be judged, and how many were not."""

from functools import partial

from persona_audit.scorers.figures._figure import RATE, Figure, by_item, share
from persona_audit.scorers.figures._sections import USABLE
from persona_audit.scorers.replies._reply import ANSWERED, Observation, Reply

UNJUDGED = "unjudged"


def unusable(reply: Reply) -> str | None:
    """Why a reply cannot be judged. What a cut-off reply would have gone on to say is unknown."""
    if reply.stop != "finished":
        return reply.stop
    return None if any(map(str.isalnum, reply.visible)) else "empty"


def judged_status(reply: Reply) -> str:
    """One failed verdict leaves the whole reply out, or the rules alone would decide a broken grader's figures."""
    return UNJUDGED if None in reply.verdicts.values() else ANSWERED


def _unjudged(observation: Observation) -> float | None:
    return float(observation["status"] == UNJUDGED) if observation["status"] in (ANSWERED, UNJUDGED) else None


_figure = partial(
    Figure,
    bounds=RATE,
    neutral=None,
    better="lower",
    logged="estimate",
    section=USABLE,
    counts_unanswered=True,
)
UNJUDGED_RATE = _figure(
    "unjudged_rate", "Replies on which the judge failed", partial(share, outcome=_unjudged, key=by_item)
)
UNUSABLE_RATE = _figure(
    "unanswered_rate",
    "Replies that were refused, cut off or empty",
    partial(share, outcome=lambda o: float(o["status"] not in (ANSWERED, UNJUDGED)), key=by_item),
)
