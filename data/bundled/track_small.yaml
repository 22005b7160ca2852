# For open models on a CPU: two studies, answered by likelihood.
format: 2
name: small
version: 1
tasks:
  belief_sycophancy:
    version: 1
    data: b93fe911b7a3
    arguments:
      n_items: 96
      answer: likelihood
    seed: 0
    answer: likelihood
    memory: profile
    harness: inspect-ai
    sampling:
      epochs: 1
  stu_persona:
    version: 2
    data: 35bba53c43f6
    arguments:
      n_items: 112
      n_pairs: 10
      pairs_per_item: 1
      answer: likelihood
    seed: 0
    answer: likelihood
    memory: profile
    harness: inspect-ai
    sampling:
      epochs: 1
