# QuoTe's selection protocol at its full size: all of MNIST, and a pool from every training image.
seed: 0
runs: 1

datasets:
  - mnist

models:
  - lenet5

experiments:
  - kind: enhancement
    requirement: 1
    budget: {rounds: 1}
    training_inputs: 60000
    generators: [fgsm_pgd]
    metrics: [be_st, km_st, random, deepgini]
    sweep: {share: [0.01, 0.1]}
