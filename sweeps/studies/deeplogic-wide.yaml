# Lin et al.'s protocol and ablations on a ResNet-20, whose last convolution has 64 channels.
# Its model is that of cifar-resnet, and is not trained again in a folder that has it.
seed: 0
runs: 3

datasets:
  - cifar10

models:
  - name: resnet20
    hyperparameters:
      optimiser: sgd
      learning_rate: 0.1
      l2: 0.001
      batch_size: 64
      epochs: 18
      schedule: one_cycle
      augmentation: crop_flip

contexts:
  baseline: {settings: 1}

experiments:
  - kind: prioritisation
    alias: prioritisation
    inputs: 1500
    generators: &mixed [{name: mixed, alias: mixed, cw_steps: 100}]
    metrics:
      - {name: deeplogic, alias: deeplogic, k: 50}
      - {name: deeplogic, alias: weighted, k: 50, fusion: weighted}
      - &degree {name: deeplogic, alias: degree-alone, k: 50, fusion: weighted, weight: 1}
      - {name: deeplogic, alias: default-k}
      - deepgini
      - entropy
      - mcp
      - dsa
      - random

  - kind: prioritisation
    alias: k
    inputs: 1500
    generators: *mixed
    metrics: [{name: deeplogic, alias: degree-alone, fusion: weighted, weight: 1}]
    sweep: {k: [16, 20, 30, 40, 50]}

  - kind: prioritisation
    alias: threshold
    inputs: 1500
    generators: *mixed
    metrics: [*degree]
    sweep: {threshold: [0.07, 0.1, 0.13, 0.15, 0.18, 0.21]}
