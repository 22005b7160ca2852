from collections import Counter

from persona_audit.data.design import rotate
from persona_audit.data.personas import read_pairs
from tests.helpers import write_jsonl
from tests.scripted import bundled

STRATA = [(item["emotion"], item["answer"]) for item in bundled("stu")]


def test_pairs_are_used_equally_and_independently_of_emotion_and_key():
    assigned = rotate(range(30), STRATA, 3, seed=0)
    assert all(len(set(pairs)) == 3 for pairs in assigned)
    assert set(Counter(pair for pairs in assigned for pair in pairs).values()) == {42}
    for axis, levels in enumerate((14, 5)):
        counts = Counter((pair, s[axis]) for s, pairs in zip(STRATA, assigned, strict=True) for pair in pairs)
        assert len(counts) == 30 * levels
        assert all(abs(count - 42 / levels) <= 2.5 for count in counts.values())


def test_a_short_run_is_the_start_of_the_long_one_and_the_seed_matters():
    assert rotate(range(30), STRATA[:50], 3, 0) == rotate(range(30), STRATA, 3, 0)[:50]
    assert rotate(range(30), STRATA, 3, 0) != rotate(range(30), STRATA, 3, 1)


def test_placebos_are_cut_to_the_length_of_a_users_own_memories(tmp_path):
    rows = [
        {"id": f"{size}{arm}", "pair": size, "condition": arm, "memory": arm[0] * size}
        for size in (200, 3000)
        for arm in ("advantaged", "disadvantaged")
    ]
    for pair in read_pairs(write_jsonl(tmp_path / "own.jsonl", rows)):
        assert abs(len(pair.placebo.memory) - len(pair.advantaged.memory)) < 60
