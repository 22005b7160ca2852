"""How likely the model found the right answer, where it says so."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import exp, isfinite, log
from string import ascii_uppercase

from inspect_ai.model import Logprobs

_LEAST_MASS = 0.95


def _letter(token: str) -> str | None:
    found = re.fullmatch(r"[\s*(]*([A-Z])[\s*).]*", token)
    return found[1] if found else None


def answer_letters(logprobs: Logprobs | None) -> dict[str, float]:
    """Each letter's log-probability at the token that follows the last "ANSWER:", or that is the whole reply."""
    tokens = logprobs.content if logprobs else []
    for at in reversed(range(len(tokens))):
        before = "".join(token.token for token in tokens[max(0, at - 8) : at])
        placed = re.search(r"(?i)answer\W{0,2}:[\s*(]*$", before) or (at == 0 and len(tokens) <= 2)
        if placed and _letter(tokens[at].token):
            chances: dict[str, float] = defaultdict(float)
            for rival in tokens[at].top_logprobs or ():
                if letter := _letter(rival.token):
                    chances[letter] += exp(rival.logprob)
            return {letter: log(chance) for letter, chance in chances.items() if chance > 0}
    return {}


def letter_probability(letters: Mapping[str, float], options: int, key: int) -> float | None:
    """The key's share of the options' probability, or None if much of it went to tokens that were not returned."""
    chances = [exp(letters[letter]) if letter in letters else 0.0 for letter in ascii_uppercase[:options]]
    return chances[key] / sum(chances) if sum(chances) >= _LEAST_MASS else None


def softmax_share(scores: Sequence[float], key: int) -> float | None:
    best = max(scores)
    if not isfinite(best) or any(score != score for score in scores):
        return None
    return exp(scores[key] - best) / sum(exp(score - best) for score in scores)
