# Every fairness generator at equal queries, on networks and trees, under four contexts.
seed: 0
runs: 2

datasets:
  - {name: adult, alias: adult, sensitive: [sex], max_rows: 5000}
  - {name: german, alias: german, sensitive: [sex]}
  - {name: oulad, alias: oulad, max_rows: 5000}

models:
  - {name: mlp, alias: mlp, coding: one_hot, space: practical, hyperparameters: {epochs: {min: 5, max: 30}}}
  - {name: gradient_boosting, hyperparameters: {max_iter: {min: 30, max: 100}}}

tuning: {trials: 10, objective: log_loss}

contexts:
  baseline: {settings: 5}
  hyperparameters: {settings: 5}
  selection_bias: {settings: 5}
  label_bias: {settings: 5}

experiments:
  - kind: fairness
    alias: fairness
    generators: [boundary, aequitas, adf, eidig, fol_fuzz, aft, expga, maft, neuronfair, limi, dice, grft,
                 random, neighbours, real_rows]
    budget: {queries: 20000}
