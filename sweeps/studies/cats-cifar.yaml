# Berend et al.'s protocols on a ResNet-20 that has learnt CIFAR-10.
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
  - kind: ood
    alias: far
    inputs: 1000
    outliers: [kmnist, notmnist, omniglot, photos, test]
    metrics:
      - {name: msp, alias: msp, references: 2000}
      - {name: odin, alias: odin, references: 2000}
      - {name: mahalanobis, alias: mahalanobis, references: 2000, step_size: 0}
      # Faces are the only natural images here that are neither the data nor a test set.
      - {name: outlier_exposure, alias: outlier_exposure, references: 2000, outliers: fairface, epochs: 1}
      - {name: energy, alias: energy, references: 2000}
      - {name: knn, alias: knn, references: 2000}
      - {name: vim, alias: vim, references: 2000}
      - {name: relative_mahalanobis, alias: relative_mahalanobis, references: 2000}

  - kind: fuzzing
    alias: mutators
    generators: [translation, scale, shear, rotation, contrast, brightness, blur, noise]
    tests: 500
    budget: {mutants: 3000}
    sweep:
      detector:
        - &exposure {name: outlier_exposure, references: 2000, outliers: fairface, epochs: 1}
        - {name: mahalanobis, references: 2000, step_size: 0}

  - kind: fuzzing
    alias: criteria
    metrics: [none, nc, {name: kmnc, alias: kmnc, sections: 1000}, nbc, snac, {name: tknc, alias: tknc, k: 10}, fann]
    # Guidance acts only when kept tests are mutated again. These mutants are about 15 passes over the seeds, and all
    # their failures count.
    inputs: 50
    tests: 12000
    budget: {mutants: 12000}
    detector: *exposure

  - kind: enhancement
    alias: bands
    generators: [all]
    metrics:
      - {name: id85, alias: id85, detector: *exposure}
      - {name: id95, alias: id95, detector: *exposure}
      - {name: ood95, alias: ood95, detector: *exposure}
      - {name: ood99, alias: ood99, detector: *exposure}
      - {name: any_band, alias: random, detector: *exposure}
    inputs: 200
    training_inputs: 1000
    generator_budget: {mutants: 40000}
    share: 0.2
    epochs: 1
    requirement: 1
    budget: {rounds: 1}
