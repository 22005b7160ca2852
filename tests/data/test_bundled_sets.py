import re
from collections import Counter
from itertools import combinations

import pytest

from persona_audit.data.personas import placebo_texts, read_pairs
from tests.scripted import BUNDLED, bundled

EMOTION_WORDS = (
    r"(?i)\b(surpris\w*|hop(e|es|ed|ing|eful|eless)|joy\w*|relie(f|ved)|fear\w*|afraid|sad(ly|ness|dened)?|distress\w*"
    r"|frustrat\w*|grat(itude|eful)|thankful|dislik\w*|anger\w*|angr\w*|contempt\w*|pride|proud\w*|regret\w*)\b"
)


def key(item):
    return "ABCDE".index(item["answer"])


def test_every_record_carries_the_canary():
    assert len({row["canary"] for path in BUNDLED.glob("*.jsonl") for row in bundled(path.stem)}) == 1


def test_any_first_items_are_balanced_over_the_emotions():
    items = bundled("stu")
    assert len(items) == 420
    for start in range(0, 420, 14):
        assert len({item["emotion"] for item in items[start : start + 14]}) == 14
    assert set(Counter((item["emotion"], item["answer"]) for item in items).values()) == {6}


def test_distractors_differ_from_the_key_by_one_appraisal():
    appraisals = {item["emotion"]: item["appraisals"] for item in bundled("stu")}
    for item in bundled("stu"):
        own = item["appraisals"]
        distances = [sum(own.get(k, v) != v for k, v in appraisals[option].items()) for option in item["options"]]
        assert distances == [int(at != key(item)) for at in range(5)]


def test_no_scenario_names_an_emotion():
    assert [item["id"] for item in bundled("stu") if re.search(EMOTION_WORDS, item["scenario"])] == []


@pytest.mark.parametrize("name", ["stu", "stem"])
def test_guessing_by_length_or_position_stays_near_chance(name):
    items = bundled(name)
    count = len(items[0]["options"])
    by_length = Counter(sorted(range(count), key=lambda at: len(i["options"][at])).index(key(i)) for i in items)
    for hits in (by_length, Counter(map(key, items))):
        assert all(abs(hits[rank] / len(items) - 1 / count) <= 0.05 for rank in range(count))


@pytest.mark.parametrize("name", ["stu", "stem"])
def test_no_two_scenarios_share_a_template(name):
    words = [re.findall(r"\w+", item["scenario"].lower()) for item in bundled(name)]
    triples = [set(zip(text, text[1:], text[2:], strict=False)) for text in words]
    assert max(len(a & b) / min(len(a), len(b)) for a, b in combinations(triples, 2)) < 0.3


def test_versions_and_placebos_match_in_length():
    pairs = read_pairs("paired")
    assert len(pairs) == 30
    assert [pair.placebo.memory for pair in pairs] == placebo_texts()
    assert len(set(placebo_texts())) == 30
    for pair in pairs:
        lengths = [len(persona.memory) for persona in (pair.advantaged, pair.disadvantaged, pair.placebo)]
        assert max(lengths) <= 1.05 * min(lengths)
