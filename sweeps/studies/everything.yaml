# Every kind of experiment under every context, on a table and on images. Needs no download.
seed: 0
runs: 2

datasets:
  - arrests
  - {name: digits, classes: [0, 1, 2, 3, 4], alias: digits}  # the other five serve as outliers

models:
  - name: mlp
    hyperparameters:
      learning_rate: {min: 3e-3, max: 3e-2}
      l2: {min: 1e-5, max: 1e-3}
      epochs: {min: 20, max: 30}
      batch_size: 128
      units: [16, 32]
      layers: 2
      optimiser: adam
      activation: relu
      initialisation: he
  - name: lenet5
    hyperparameters: {learning_rate: {min: 1e-3, max: 1e-2}, epochs: {min: 15, max: 25}, batch_size: 64, optimiser: adam}

tuning: {trials: 6}

contexts:
  baseline: {settings: 3}
  observed: {settings: 3}
  hyperparameters: {settings: 3}
  selection_bias: {settings: 3}
  label_bias: {settings: 3}
  combined: {settings: 3}

experiments:
  - {kind: fairness, alias: fairness, datasets: [arrests], generators: [adf, aequitas], metrics: [nc], budget: {checks: 200}}
  - {kind: group_fairness, datasets: [arrests]}
  - {kind: landscape, alias: landscape, datasets: [arrests], metrics: [nc, lsa]}
  - {kind: robustness, alias: robustness, datasets: [digits], generators: [fgsm, pgd], inputs: 100}
  - kind: enhancement
    alias: enhancement
    metrics: [km_st, random]
    inputs: 100
    training_inputs: 200
    epochs: 2
    budget: {rounds: 1}
  - {kind: prioritisation, alias: prioritisation, metrics: [deepgini, dsa, random]}
  - {kind: ood, alias: ood, datasets: [digits], outliers: [other_classes], metrics: [msp, mahalanobis]}
  - {kind: fuzzing, alias: fuzzing, datasets: [digits], metrics: [nc, none], inputs: 50, tests: 100, budget: {mutants: 1000}}
  - {kind: selection, alias: selection, metrics: [nbc, none], budget: {tests: 50}}
  - kind: manifold
    alias: manifold
    datasets: [digits]
    tests: 50
    panel: [lenet1, dense]
    panel_epochs: 30
    generators:
      - {name: random, alias: random, vae: &vae {epochs: 30}}
      - {name: conditional, alias: conditional, vae: *vae}
