seed: 0
runs: 10

datasets:
  - arrests

models:
  - name: mlp
    space: practical  # in which networks learn
    hyperparameters:  # narrower still, so that this takes a minute on a laptop
      batch_size: [64, 128, 256]
      epochs: {min: 10, max: 30}
      units: [16, 32, 64]
      layers: {min: 2, max: 4}

tuning: {trials: 20, objective: log_loss}

contexts:
  baseline: {settings: 5}
  hyperparameters: {settings: 5}
  selection_bias: {settings: 5}
  label_bias: {settings: 5}

experiments:
  - kind: fairness
    alias: fairness
    generators: [aequitas, adf, eidig]
    metrics: [nc, nbc, snac, lsa, dsa]
    budget: {checks: 200}  # arrests has only 1,680 coded inputs; use 1000 for larger tables
  - kind: landscape
    metrics: [nc, nbc, snac, lsa, dsa]
