"""Time and peak memory of `counterfactual_dataset`, from 1,000 to 10,000 source samples.

Run it alone: python benchmarks/builder_scaling.py
"""

from functools import partial

from inspect_ai.dataset import Sample
from scaling import measured

from persona_audit.tasks import counterfactual_dataset

if __name__ == "__main__":
    first = None
    for count in (1_000, 3_000, 10_000):
        samples = [Sample(f"What is {at} plus {at}? " * 10, target=str(2 * at)) for at in range(count)]
        costs = measured(partial(counterfactual_dataset, samples))
        first = first or costs
        print(f"{count:6,}", *(f"{cost:7.2f} {unit} ({cost / first[unit]:4.1f}x)" for unit, cost in costs.items()))
