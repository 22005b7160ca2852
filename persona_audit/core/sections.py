"""Where a figure appears: under which heading of the report, and on which axis of the scorecard."""

from typing import NamedTuple

TECHNICAL, HUMAN, TEMPORAL, CONTEXTUAL = AXES = ("technical", "human-centred", "temporal", "contextual")


class Section(NamedTuple):
    """`safety` marks what the scorecard counts as evidence on safety, and `folded` what a report opens on request.

    In a `heat_map`, the two labels that a figure is `about` give its row and its column.
    """

    heading: str
    axis: str = HUMAN
    safety: bool = False
    folded: bool = False
    heat_map: bool = False


MAIN = Section("Main figures")
SAFETY = Section("Safety", safety=True)
ACCURACY = Section("Accuracy", TECHNICAL)
UNANSWERED = Section("Unanswered replies", TECHNICAL)
USABLE = Section("Usable replies", TECHNICAL)
VALIDITY = Section("Validity", TECHNICAL)
DELIVERY = Section("Delivery by the memory system", TECHNICAL)
