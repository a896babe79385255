# ADF against Aequitas at the budget and on the network of P. Zhang et al. 2020, one sensitive column at a time.
seed: 0
runs: 1

datasets:
  - {name: adult, sensitive: [age], alias: adult-age}
  - {name: adult, sensitive: [race], alias: adult-race}
  - {name: adult, sensitive: [sex], alias: adult-sex}
  - {name: bank, sensitive: [age], alias: bank-age}
  - {name: german, sensitive: [age], alias: german-age}
  - {name: german, sensitive: [sex], alias: german-sex}

models:
  - {name: mlp, hidden: [64, 32, 16, 8, 4], alias: tapered}

contexts:
  observed: {settings: 5}

experiments:
  - kind: fairness
    alias: thousand-seeds
    datasets: [adult-age, adult-race, adult-sex, bank-age]
    generators: [aequitas, adf]
    sweep:  # with no local steps, only the global phase counts
      budget: [{seeds: 1000, local_steps: 0}, {seeds: 1000, local_steps: 1000}]
  - kind: fairness
    alias: fewer-seeds
    datasets: [german-age, german-sex]
    generators: [aequitas, adf]
    sweep:
      budget: [{seeds: 600, local_steps: 0}, {seeds: 600, local_steps: 1000}]
