# Suites chosen by coverage of a VAE's code, and tests drawn from it, on small digits. Needs no download.
seed: 0
runs: 3

datasets: [digits]

models:
  - name: lenet5
    hyperparameters: {epochs: 15, learning_rate: 0.003}

contexts:
  baseline: {settings: 3}
  selection_bias: {settings: 3}
  label_bias: {settings: 3}

experiments:
  - kind: selection
    alias: selection
    budget: {tests: 100}
    metrics:
      - none
      - {name: mcc, alias: mcc, sections: 4, dimensions: 4, vae: {epochs: 40}}
      - {name: dsa, alias: dsa, buckets: 200}
      - {name: kmnc, alias: kmnc, sections: 3}
      - nbc
    sweep: {order: [shuffled, prioritised]}

  - kind: manifold
    alias: generation
    tests: 200
    panel_epochs: 30
    generators:
      - {name: random, alias: random, vae: &vae {epochs: 40}}
      - {name: conditional, alias: conditional, vae: *vae}
      - {name: unconditional, alias: unconditional, vae: *vae}
      - {name: in_the_loop, alias: in_the_loop, vae: *vae, attempts: 25}
