# Berend et al.'s three settings for comparing detectors: other datasets, the test split, and a class split.
seed: 0
runs: 1

# The paper trains on all the rows, and larger networks for CIFAR-10. These sizes suit two cores.
datasets:
  - {name: mnist, max_rows: 7000, alias: mnist}
  - {name: fashion_mnist, max_rows: 7000, alias: fashion_mnist}
  - {name: cifar10, max_rows: 9000, alias: cifar10}
  - {name: mnist, max_rows: 7000, classes: [0, 1, 2, 3, 4], alias: mnist-split}
  - {name: fashion_mnist, max_rows: 7000, classes: [T-shirt/top, Trouser, Pullover, Dress, Coat], alias: fashion-split}
  - {name: cifar10, max_rows: 9000, classes: [airplane, automobile, bird, cat, deer], alias: cifar10-split}

models:
  - name: lenet5
    hyperparameters: {epochs: 6, learning_rate: 0.002}

experiments:
  - kind: ood
    alias: far
    datasets: [mnist, fashion_mnist, cifar10]
    inputs: 1000
    outliers: [kmnist, notmnist, omniglot, photos, test]
    metrics:
      - {name: msp, alias: msp, references: 2000}
      - {name: odin, alias: odin, references: 2000}
      - {name: mahalanobis, alias: mahalanobis, references: 2000}
      - {name: outlier_exposure, alias: outlier_exposure, references: 2000, epochs: 3, learning_rate: 0.01}
      # The rate above ruins the copy on CIFAR-10, where its results are therefore null.
      - {name: outlier_exposure, alias: gentle_exposure, references: 2000, epochs: 3, learning_rate: 0.001}
      - {name: likelihood_ratio, alias: complexity, references: 1000, steps: 400}
      - {name: likelihood_ratio, alias: background, references: 1000, steps: 400, variant: background}

  - kind: ood
    alias: split
    datasets: [mnist-split, fashion-split, cifar10-split]
    inputs: 1000
    outliers: [other_classes]
    metrics:
      - msp
      - odin
      - {name: mahalanobis, alias: mahalanobis, references: 2000}
      - {name: outlier_exposure, alias: outlier_exposure, epochs: 3, learning_rate: 0.01}
      - {name: outlier_exposure, alias: gentle_exposure, epochs: 3, learning_rate: 0.001}
      - {name: likelihood_ratio, alias: complexity, references: 1000, steps: 400}
