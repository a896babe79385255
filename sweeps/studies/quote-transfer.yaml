# QuoTe's transfer protocol: does retraining on one generator's failures mend those of others?
seed: 0
runs: 5

# The paper trains on all the rows. These sizes suit two cores; remove max_rows for the full scale.
datasets:
  - {name: mnist, max_rows: 7000, alias: mnist}
  - {name: fashion_mnist, max_rows: 7000, alias: fashion_mnist}
  - {name: adult, sensitive: [age], max_rows: 10000, alias: adult-age}
  - {name: adult, sensitive: [race], max_rows: 10000, alias: adult-race}
  - {name: adult, sensitive: [sex], max_rows: 10000, alias: adult-sex}
  - {name: german, sensitive: [age], alias: german-age}
  - {name: german, sensitive: [sex], alias: german-sex}
  - {name: bank, sensitive: [age], max_rows: 10000, alias: bank-age}

models:
  - lenet5
  - name: mlp
    alias: mlp6
    hidden: [64, 32, 16, 8, 4]
    hyperparameters: {epochs: 100, learning_rate: 0.005, batch_size: 256}

experiments:
  - kind: enhancement
    alias: robustness
    models: lenet5
    requirement: 1
    budget: {rounds: 1}
    training_inputs: 6000
    generators: [fgsm_pgd]
    metrics: [be_st, km_st, random, deepgini]
    share: 0.1
    transfer:
      - autoattack
      - {name: deepxplore, bounded: false}
      - {name: dlfuzz, bounded: false, pops: 10}
      - {name: adapt, bounded: false, pops: 10}

  - kind: enhancement
    alias: fairness
    models: mlp6
    requirement: 1
    budget: {rounds: 1}
    training_inputs: 1000
    epochs: 30
    generators: [adf]
    metrics: [be_st, km_st, random, deepgini]
    share: 0.1
    transfer: [random]
