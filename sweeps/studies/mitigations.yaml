# Five mitigations beside the plain model, under three contexts, on data that needs no download.
seed: 0
runs: 2

datasets:
  - {name: arrests, sensitive: [colour]}

models:
  - &plain
    name: mlp
    alias: plain
    coding: one_hot
    hyperparameters: {units: 16, layers: 2, epochs: 20, learning_rate: 0.003, l2: 0.001}
  - {<<: *plain, alias: unaware, mitigation: unaware}
  - {<<: *plain, alias: reweighing, mitigation: reweighing}
  - {<<: *plain, alias: twins, mitigation: twins}
  - {<<: *plain, alias: adversarial, mitigation: adversarial}
  - {<<: *plain, alias: thresholds, mitigation: thresholds}

contexts:
  observed: {settings: 10}
  selection_bias: {settings: 10}
  label_bias: {settings: [{colour=Black: 0.6}], replicas: 10}

experiments:
  - group_fairness
  - {kind: fairness, alias: fairness, generators: [random], budget: {checks: 1000}}
