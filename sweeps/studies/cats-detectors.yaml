# Berend et al.'s three settings for comparing detectors: other datasets, the test split, and a class split.
# cats-cifar has CIFAR-10, which needs a stronger model.
seed: 0
runs: 1

# The paper trains on all the rows. These sizes suit two cores.
datasets:
  - {name: mnist, max_rows: 7000, alias: mnist}
  - {name: fashion_mnist, max_rows: 7000, alias: fashion_mnist}
  - {name: mnist, max_rows: 7000, classes: [0, 1, 2, 3, 4], alias: mnist-split}
  - {name: fashion_mnist, max_rows: 7000, classes: [T-shirt/top, Trouser, Pullover, Dress, Coat], alias: fashion-split}

models:
  - name: lenet5
    hyperparameters: {epochs: 6, learning_rate: 0.002}

contexts:
  observed: {settings: 3}

experiments:
  - kind: ood
    alias: far
    datasets: [mnist, fashion_mnist]
    inputs: 1000
    outliers: [kmnist, notmnist, omniglot, photos, test]
    metrics:
      - &msp {name: msp, alias: msp, references: 2000}
      - &odin {name: odin, alias: odin, references: 2000}
      - &mahalanobis {name: mahalanobis, alias: mahalanobis, references: 2000}
      # The original's rate and epochs, on natural images that are none of the test sets.
      - &exposure {name: outlier_exposure, alias: outlier_exposure, references: 2000, outliers: cifar10}
      - &energy {name: energy, alias: energy, references: 2000}
      - &knn {name: knn, alias: knn, references: 2000}
      - &vim {name: vim, alias: vim, references: 2000}
      - &relative {name: relative_mahalanobis, alias: relative_mahalanobis, references: 2000}
      - {name: likelihood_ratio, alias: likelihood_ratio, references: 1000, steps: 400}

  - kind: ood
    alias: split
    datasets: [mnist-split, fashion-split]
    inputs: 1000
    outliers: [other_classes]
    metrics: [*msp, *odin, *mahalanobis, *exposure, *energy, *knn, *vim, *relative]
