# Eight attacks on small digits under three training contexts, and retraining on their failures. Needs no download.
seed: 0
runs: 2

datasets:
  - digits

models:
  - name: lenet5
    hyperparameters: {epochs: 20, learning_rate: 0.003}

contexts:
  baseline: {settings: 2}
  selection_bias: {settings: 2}
  label_bias: {settings: 2}

experiments:
  - kind: robustness
    alias: robustness
    inputs: 100
    generators:
      - fgsm
      - pgd
      # Most are cut short, so that this takes minutes on a laptop.
      - {name: cw, alias: cw, rounds: 2, steps: 50, learning_rate: 0.2, constant: 1}
      - {name: autoattack, alias: autoattack, steps: 20, targets: 2, square_steps: 200}
      - deepxplore
      - {name: dlfuzz, alias: dlfuzz, pops: 10}
      - {name: adapt, alias: adapt, pops: 10}
      - {name: fol_fuzz, alias: fol_fuzz, pops: 10}
    sweep: {epsilon: [0.05, 0.1, 0.2]}

  - kind: enhancement
    alias: enhancement
    generators: [fgsm_pgd]
    metrics: [be_st, km_st, deepgini, random]
    inputs: 300
    training_inputs: 600
    share: 0.5
    epochs: 3
    requirement: 0.9
    budget: {rounds: 3}
    max_accuracy_drop: 0.05
