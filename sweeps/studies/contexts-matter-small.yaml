# The grid and runs of contexts-matter for a laptop: at most 64 units, a fifth of the epochs, and at most 5,000 rows.
seed: 0
runs: 30
unit: run  # as in the paper; the default compares each model's mean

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

tuning: {trials: 30}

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
