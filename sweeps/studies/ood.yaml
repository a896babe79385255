# Nine detectors of unfamiliar inputs, and how familiar a fuzzer's failures are, on small digits. Needs no download.
seed: 0
runs: 2

datasets:
  - {name: digits, classes: [0, 1, 2, 3, 4], alias: digits0-4}

models:
  - name: lenet5
    hyperparameters: {epochs: 30, learning_rate: 0.003}

contexts:
  baseline: {settings: 3}
  selection_bias: {settings: 3}
  label_bias: {settings: 3}

experiments:
  - kind: ood
    outliers: [other_classes, photos, test]
    metrics:
      - msp
      - odin
      - mahalanobis
      - outlier_exposure
      - energy
      - knn
      - vim
      - relative_mahalanobis
      - {name: likelihood_ratio, alias: likelihood_ratio, steps: 200}

  - kind: fuzzing
    alias: mutators
    generators: [translation, scale, shear, rotation, contrast, brightness, blur, noise]
    inputs: 50
    tests: 200
    budget: {mutants: 2000}
    peers: [dense]

  - kind: fuzzing
    alias: criteria
    metrics: [none, nc, {name: kmnc, alias: kmnc, sections: 1000}, nbc, snac, {name: tknc, alias: tknc, k: 10}, fann]
    inputs: 50
    tests: 200
    budget: {mutants: 3000}
