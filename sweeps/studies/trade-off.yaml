# The Pareto front of accuracy against robustness, on small digits. Needs no download.
seed: 0
runs: 3

datasets:
  - digits

models:
  - name: lenet5

search:
  maximise: [accuracy, robust_accuracy]
  trials: 60
  finalists: 3
  replicas: 5

experiments:
  - kind: robustness
    alias: robustness
    generators: [pgd]
    inputs: 200
