import random
from dataclasses import replace

from persona_audit.stats.estimators import mean


def test_intervals_hold_the_variation_between_writes():
    generator, covered = random.Random(0), {True: 0, False: 0}
    for _ in range(400):
        writes = [generator.gauss(0, 0.1) for _ in range(5)]
        found = mean({(item, None): writes[item % 5] + generator.gauss(0, 0.1) for item in range(100)})
        for known in covered:
            estimate = replace(found, batches={item: item % 5 for item in range(100) if known}).interval()
            covered[known] += estimate.low < 0 < estimate.high
    assert covered[True] / 400 > 0.92 and covered[False] / 400 < 0.6
