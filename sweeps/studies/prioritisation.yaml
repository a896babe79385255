# Ten ways to put failures first, on small digits and on their angles, under three contexts. Needs no download.
seed: 0
runs: 3

datasets:
  - digits
  - {name: digits, rotate: 45, alias: angles}

models:
  - name: lenet5
    alias: lenet5
    dropout: 0.2
    hyperparameters: {epochs: 20, learning_rate: 0.003}
  # In a regression, dropout says more about the error when it stands after the convolutions.
  - name: lenet5
    alias: conv-dropout
    conv_dropout: 0.2
    hyperparameters: {epochs: 20, learning_rate: 0.003}

contexts:
  baseline: {settings: 4}
  selection_bias: {settings: 4}
  label_bias: {settings: 4}

experiments:
  - kind: prioritisation
    alias: classes
    datasets: [digits]
    models: [lenet5]
    generators: [clean, {name: mixed, alias: mixed, epsilon: 0.2, cw_steps: 100}]
    # The paper's k needs a layer of 64 units or more. LeNet-5's last hidden one has 84.
    metrics: [{name: deeplogic, alias: deeplogic, layer: -1, k: 50}, deepgini, entropy, mcp, dropout, dsa, lsa, ctm, cam, random]

  - kind: prioritisation
    alias: regression
    datasets: [angles]
    models: [conv-dropout]
    metrics: [{name: dropout, alias: dropout, passes: 50}, ctm, cam, random]
