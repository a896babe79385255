# Du and Chen 2024 in full: 480 models and 216,000 guided runs. It needs a cluster; see `dlqa plan contexts-matter`.
seed: 0
runs: 30
unit: run  # as in the paper; the default compares each model's mean

datasets: [adult, bank, german, credit, compas, law, student, crime, kdd, dutch, diabetes, oulad]

models:
  - mlp  # its default space is the paper's

tuning: {trials: 30, objective: log_loss}

contexts:
  baseline: {settings: 10}
  hyperparameters: {settings: 10}
  selection_bias: {settings: 10, within: positives}
  label_bias: {settings: 10}

experiments:
  - kind: fairness
    alias: fairness
    generators: [aequitas, adf, eidig]
    metrics: &metrics
      - nc
      - {name: nbc, alias: nbc, direction: minimise}
      - {name: snac, alias: snac, direction: minimise}
      - lsa
      - dsa
    budget: {checks: 1000}
  - kind: fairness
    alias: control
    generators: [random]
    budget: {checks: 1000}
  - kind: landscape
    metrics: *metrics
