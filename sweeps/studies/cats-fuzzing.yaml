# Berend et al.'s protocols for mutators, coverage criteria, root causes and retraining by band.
seed: 0
runs: 3

# The paper trains on all the rows. These sizes suit two cores. cats-cifar has CIFAR-10.
datasets:
  - {name: mnist, max_rows: 7000, alias: mnist}
  - {name: fashion_mnist, max_rows: 7000, alias: fashion_mnist}

models:
  - name: lenet5
    hyperparameters: {epochs: 6, learning_rate: 0.002}

experiments:
  - kind: fuzzing
    alias: mutators
    generators: [translation, scale, shear, rotation, contrast, brightness, blur, noise]
    tests: 1000
    budget: {mutants: 4000}
    detector: &exposure {name: outlier_exposure, references: 2000, outliers: cifar10}

  - kind: fuzzing
    alias: criteria
    generators: [rotation, contrast, brightness, blur, all]
    metrics: [none, nc, {name: kmnc, alias: kmnc, sections: 1000}, nbc, snac, {name: tknc, alias: tknc, k: 10}, fann]
    # Guidance acts only when kept tests are mutated again. These mutants are about 15 passes over the seeds, and all
    # their failures count.
    inputs: 50
    tests: 12000
    budget: {mutants: 12000}
    detector: *exposure

  # Again with a detector that does not read confidence, under which a failure need not be unfamiliar.
  - kind: fuzzing
    alias: root-causes
    budget: {mutants: 8000}
    peers: [lenet1, dense]
    sweep: {detector: [*exposure, {name: mahalanobis, references: 2000, step_size: 0}]}

  - kind: enhancement
    alias: bands
    generators: [all]
    metrics:
      - {name: id85, alias: id85, detector: *exposure}
      - {name: id95, alias: id95, detector: *exposure}
      - {name: ood95, alias: ood95, detector: *exposure}
      - {name: ood99, alias: ood99, detector: *exposure}
      - {name: any_band, alias: random, detector: *exposure}
    detector: *exposure
    inputs: 500
    training_inputs: 1000
    generator_budget: {mutants: 40000}
    share: 0.2
    epochs: 2
    requirement: 1
    budget: {rounds: 1}
