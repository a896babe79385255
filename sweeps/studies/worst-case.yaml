# How much can a model discriminate while it still looks accurate? Needs no download.
seed: 0
runs: 15

datasets:
  - arrests

models:
  - name: mlp
    hyperparameters:
      learning_rate: {min: 1e-4, max: 1e-1}
      l2: {min: 1e-5, max: 1e-2}
      batch_size: [64, 128, 256]
      epochs: {min: 10, max: 30}
      units: [16, 32, 64]
      layers: {min: 2, max: 4}

search:
  maximise: idis
  min_accuracy: 0.8
  trials: 120
  contexts:
    hyperparameters:
    selection_bias:
    label_bias: {range: [0.5, 0.95]}  # 83% of these arrests ended in release

experiments:
  - kind: fairness
    alias: fairness
    generators: [aequitas, adf, eidig]  # the search picks one of each list, and one value of the sweep
    metrics: [nc, snac, lsa]
    sweep: {proposals: {min: 1, max: 8}}
    budget: {checks: 400}  # arrests has only 1,680 coded inputs; use 1000 for larger tables
