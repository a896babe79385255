# A ResNet-20 that has learnt CIFAR-10, and two detectors of unfamiliar images on it.
# It takes about half an hour on 20,000 training images, and two and a half times as long on all 50,000.
seed: 0
runs: 1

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
    outliers: [photos, noise]
    inputs: 2000
    metrics: [{name: msp, alias: msp, references: 2000}, {name: odin, alias: odin, references: 2000}]
