# Du and Chen 2024 under both readings of each bias, at the size of contexts-matter-small and with five runs.
seed: 0
runs: 5

datasets:
  - {name: adult, alias: adult, max_rows: 5000}
  - {name: bank, alias: bank, max_rows: 5000}
  - german
  - {name: credit, alias: credit, max_rows: 5000}
  - {name: compas, alias: compas, max_rows: 5000}
  - {name: law, alias: law, max_rows: 5000}
  - student
  - crime
  - {name: kdd, alias: kdd, max_rows: 5000}
  - {name: dutch, alias: dutch, max_rows: 5000}
  - {name: diabetes, alias: diabetes, max_rows: 5000}
  - {name: oulad, alias: oulad, max_rows: 5000}

models:
  - name: mlp
    hyperparameters:  # the others keep the paper's ranges
      units: [16, 32, 64]
      epochs: {min: 10, max: 40}

tuning: {trials: 30, objective: log_loss}

contexts:
  baseline: {settings: 10}
  hyperparameters: {settings: 10}
  # The groups differ in size, and in nothing else.
  selection_bias: {settings: 10}
  # The groups differ in size among the positive rows alone, so their positive rates differ too.
  selection_in_positives: {name: selection_bias, settings: 10, within: positives}
  # Each group has a positive rate of its own.
  label_bias: {settings: 10}
  # All groups have one positive rate, which is not the true one.
  shared_label_bias: {name: label_bias, settings: 10, rates: shared}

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
    naturalness: false
  - kind: fairness
    alias: control
    generators: [random]
    budget: {checks: 1000}
    naturalness: false
  - kind: landscape
    metrics: *metrics
