# QuoTe's fuzzer and density protocols: FOL-Fuzz against ADAPT and ADF, retraining on all that they find.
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
    training_inputs: 2000
    generators: [{name: fol_fuzz, alias: fol_fuzz, bounded: false}, {name: adapt, alias: adapt, bounded: false}]
    generator_budget: {seconds: 10}  # the paper gives them 10 and 20 minutes
    metrics: [random]
    share: 1

  - kind: enhancement
    alias: density
    models: lenet5
    requirement: 1
    budget: {rounds: 1}
    training_inputs: 300
    generators: [{name: fol_fuzz, alias: fol_fuzz, bounded: false, directions: raise, keep: all, least_fol: 0}]
    metrics: [random]
    share: 1
    sweep: {failures_per_input: [1, 10, 50]}

  - kind: enhancement
    alias: fairness
    models: mlp6
    requirement: 1
    budget: {rounds: 1}
    epochs: 30
    generators: [fol_fuzz, adf]
    generator_budget: {seeds: 1000, local_steps: 0}
    metrics: [random]
    share: 1
