# The hyperparameter context of contexts-matter-readings, in a space in which networks learn.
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
    space: practical
    hyperparameters:  # narrowed as in the other study, so that only the rest of the space differs
      units: [16, 32, 64]
      epochs: {min: 10, max: 40}

tuning: {trials: 30, objective: log_loss}

contexts:
  baseline: {settings: 10}
  hyperparameters: {settings: 10}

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
