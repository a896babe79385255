# Does biased training data make a model discriminate, and which generator finds the most of that?
# The models tell old abalones from young by their size. A prediction should not change with sex alone.
seed: 0
runs: 5

datasets:
  - abalone  # needs no download

models:
  - name: mlp
    alias: mlp
    coding: one_hot
    space: practical  # in which networks learn
    hyperparameters: {layers: 2, units: 32, epochs: 15, batch_size: 64}

tuning: {trials: 10, objective: log_loss}

contexts:
  baseline: {settings: 12}  # balanced data; the settings are only training seeds
  selection_bias: {settings: 12}
  label_bias: {settings: 12}

experiments:
  - kind: fairness
    alias: fairness
    generators: [random, aequitas, adf]
    metrics: [nc]
    budget: {queries: 5000}  # each generator may send this many inputs through a model
