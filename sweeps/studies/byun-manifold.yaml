# Byun's protocols for manifold coverage and for generation, on MNIST with USPS in the pool.
seed: 0
runs: 3

# The thesis trains on all the rows, with a budget of 10,000 and far larger VAEs. These sizes suit two cores.
datasets:
  - {name: mnist, max_rows: 10500, alias: mnist}

models:
  - name: lenet5
    hyperparameters: {epochs: 5, learning_rate: 0.002}

experiments:
  - kind: selection
    generators: [{name: shifted, alias: with-usps, path: usps, with_test: true}]
    budget: {tests: 1000}
    metrics: &criteria
      - none
      - {name: mcc, alias: mcc1, vae: &vae {epochs: 8}}
      - {name: mcc, alias: mcc2, sections: 6, vae: *vae}
      - {name: mcc, alias: mcc-coarse, sections: 3, vae: *vae}
      - {name: dsa, alias: dsa1, buckets: 2000}
      - nbc
      - {name: kmnc, alias: kmnc-20, sections: 20}
      - {name: raw_nc, alias: nc-1.5}
    sweep: {order: [shuffled, prioritised]}

  - kind: selection
    alias: retraining
    generators: [{name: shifted, alias: with-usps, path: usps, with_test: true}]
    budget: {tests: 100}
    retrain_on: 100
    epochs: 1
    metrics: *criteria

  - kind: manifold
    panel_epochs: 5
    generators:
      - {name: random, alias: random, vae: *vae}
      - {name: conditional, alias: conditional, vae: *vae}
      - {name: unconditional, alias: unconditional, vae: *vae}
      - {name: in_the_loop, alias: in_the_loop, vae: *vae, attempts: 10}
