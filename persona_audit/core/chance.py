"""Tells a model that answers at random, where a question has no right answer to check it by."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable

from persona_audit.stats.estimators import mean

_ABOVE_CHANCE = 0.05


def looks_random(answers: Iterable[tuple[Hashable, Hashable]], options: int) -> bool:
    """Whether two answers to one question are not shown to agree more often than draws from the options would."""
    by_question: dict[Hashable, Counter[Hashable]] = defaultdict(Counter)
    for question, answer in answers:
        by_question[question][answer] += 1
    agreement = mean(
        {
            (question, None): sum(count * (count - 1) for count in counts.values()) / (total * (total - 1))
            for question, counts in by_question.items()
            if (total := counts.total()) > 1
        }
    )
    return agreement.interval((0, 1)).low <= 1 / options + _ABOVE_CHANCE
