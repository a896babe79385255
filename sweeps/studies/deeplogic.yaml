# Lin et al.'s protocol: DeepLogic and its rivals on a mix of clean and attacked inputs, with and without TRADES.
seed: 0
runs: 1

# The paper trains VGG-16 and ResNets on all the rows. These sizes suit two cores; deeplogic-wide has a ResNet.
datasets:
  - {name: mnist, max_rows: 10500, alias: mnist}
  - {name: fashion_mnist, max_rows: 10500, alias: fashion_mnist}
  - {name: cifar10, max_rows: 12000, alias: cifar10}

models:
  - {name: lenet5, alias: standard, hyperparameters: {epochs: 5, learning_rate: 0.002}}
  - {name: lenet5, alias: trades, trades: {steps: 3}, hyperparameters: {epochs: 5, learning_rate: 0.002}}

contexts:
  baseline: {settings: 3}
  selection_bias: {settings: 3}
  label_bias: {settings: 3}

experiments:
  - kind: prioritisation
    alias: prioritisation
    inputs: 1500
    generators: [clean, {name: mixed, alias: mixed, cw_steps: 100}]
    metrics:
      # The paper's k needs a layer of 64 units or more. LeNet-5's last hidden one has 84.
      - {name: deeplogic, alias: deeplogic, layer: -1, k: 50}
      - {name: deeplogic, alias: weighted, layer: -1, k: 50, fusion: weighted}
      - {name: deeplogic, alias: degree-alone, layer: -1, k: 50, fusion: weighted, weight: 1}
      - {name: deeplogic, alias: narrow-layer}
      - deepgini
      - entropy
      - mcp
      - dsa
      - {name: cam, alias: nac}
      - {name: cam, alias: nbc, criterion: nbc}
      - random
