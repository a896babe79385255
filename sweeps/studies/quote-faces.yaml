# QuoTe's pairs of faces: how much of what a CycleGAN changes is only brightness and contrast?
seed: 0
runs: 1

datasets:
  - {name: fairface, max_rows: 14000, alias: fairface}

models:
  - name: lenet5
    hyperparameters: {epochs: 5, learning_rate: 0.002}

experiments:
  - kind: fairness
    generators: [deepfait]
    sweep: {gan_steps: [350, 700, 1400]}
