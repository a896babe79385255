# QuoTe's correlation protocol: do models of rising quality have falling FOL?
seed: 0
runs: 3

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
    metrics: [random]
    sweep: {share: [0.02, 0.04, 0.06, 0.08, 0.1]}

  - kind: enhancement
    alias: fairness
    models: mlp6
    requirement: 1
    budget: {rounds: 1}
    training_inputs: 1000
    epochs: 30
    generators: [adf]
    metrics: [random]
    sweep: {share: [0.02, 0.04, 0.06, 0.08, 0.1]}
