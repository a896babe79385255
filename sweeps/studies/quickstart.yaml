# Does biased training data make a model discriminate, and which generator finds the most of that?
# The data, on 301 heart patients, needs no download.
seed: 0
runs: 5

datasets:
  - heart

models:
  - name: mlp
    coding: one_hot
    hyperparameters: {layers: 2, units: 32, activation: relu, optimiser: adam, learning_rate: 0.003, l2: 0.01, epochs: 30, batch_size: 32}

contexts:
  baseline: {settings: 12}        # balanced data; the settings are only training seeds
  selection_bias: {settings: 12}
  label_bias: {settings: 12}

experiments:
  - kind: fairness
    alias: fairness
    generators: [random, aequitas, adf]
    metrics: [nc]
    budget: {queries: 2000}       # each may send this many inputs through a model
