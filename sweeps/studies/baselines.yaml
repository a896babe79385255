# A tuned network beside tuned gradient boosting, on the twelve published tables.
seed: 0

datasets:
  - {name: adult, alias: adult, max_rows: 20000}
  - {name: bank, alias: bank, max_rows: 20000}
  - compas
  - {name: credit, alias: credit, max_rows: 20000}
  - crime
  - {name: diabetes, alias: diabetes, max_rows: 20000}
  - {name: dutch, alias: dutch, max_rows: 20000}
  - german
  - {name: kdd, alias: kdd, max_rows: 20000}
  - {name: law, alias: law, max_rows: 20000}
  - {name: oulad, alias: oulad, max_rows: 20000}
  - student

models:
  - {name: mlp, alias: mlp, coding: one_hot, space: practical}
  - gradient_boosting

tuning: {trials: 20, objective: log_loss}

contexts:
  baseline: {settings: 3}

experiments:
  - group_fairness
