# Byun's protocol: entropy, dropout and DSA under a natural shift and in regression, and retraining on their picks.
seed: 0
runs: 1

# The thesis trains on all of MNIST, and prioritises EMNIST's digits. These sizes suit two cores.
datasets:
  - {name: mnist, max_rows: 10500, alias: mnist}
  - {name: fashion_mnist, max_rows: 10500, alias: fashion_mnist}
  - {name: cifar10, max_rows: 12000, alias: cifar10}
  - {name: mnist, max_rows: 10500, rotate: 45, alias: angles}
  - {name: crime, task: regression, alias: crime}

models:
  - {name: lenet5, alias: lenet5, dropout: 0.25, hyperparameters: {epochs: 5, learning_rate: 0.002}}
  - {name: lenet5, alias: conv-dropout, conv_dropout: 0.25, hyperparameters: {epochs: 5, learning_rate: 0.002}}
  - {name: lenet5, alias: conv-dropout-15, conv_dropout: 0.25, hyperparameters: {epochs: 15, learning_rate: 0.002}}
  - {name: dense, hyperparameters: {epochs: 5, learning_rate: 0.002}}
  - {name: mlp, alias: mlp, dropout: 0.2}

contexts:
  observed: {settings: 3}

experiments:
  - kind: prioritisation
    alias: shift
    datasets: [mnist]
    models: [lenet5, dense]
    generators: [usps]
    inputs: 4000
    label_share: 0.01
    metrics: &byun
      - entropy
      - {name: dropout, alias: dropout10}
      - {name: dropout, alias: dropout100, passes: 100}
      - {name: dsa, alias: last1, layers: logits}
      - {name: dsa, alias: last2, layers: last_and_logits}
      - {name: deeplogic, alias: deeplogic, layer: -1, k: 50}
      - deepgini
      - random

  - kind: prioritisation
    alias: clean
    datasets: [mnist, fashion_mnist, cifar10]
    models: [lenet5, dense]
    metrics: *byun

  - kind: prioritisation
    alias: regression
    datasets: [angles, crime]
    models: [conv-dropout, mlp]
    label_share: 0.01
    metrics: &dropouts [{name: dropout, alias: dropout10}, {name: dropout, alias: dropout100, passes: 100}, random]

  # Dropout among the dense layers, against dropout after the convolutions.
  - kind: prioritisation
    alias: placement
    datasets: [angles]
    models: [lenet5, conv-dropout, conv-dropout-15]
    metrics: *dropouts
