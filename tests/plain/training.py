"""Training as a tutorial would: one network, `nn.Sequential`, autograd and `torch.optim`."""

import torch
from torch import nn

from dlqa_core.base.identity import random_stream
from dlqa_core.models.layers import initial_weights

ACTIVATIONS = {"relu": nn.ReLU, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh}


def train_plainly(highest, hidden, spec):
    """The linear layers. Only the first weights and the order of the rows are taken from dlqa."""
    recipe = spec.recipe
    linears = []
    for weights in initial_weights([len(highest), *hidden, 1], recipe["initialisation"], spec.seed):
        linear = nn.Linear(*weights.shape)
        linear.load_state_dict({"weight": weights.T, "bias": torch.zeros(weights.shape[1])})
        linears.append(linear)
    activated = [module for linear in linears[:-1] for module in (linear, ACTIVATIONS[recipe["activation"]]())]
    network = nn.Sequential(*activated, linears[-1])

    optimiser = {"adam": torch.optim.Adam, "sgd": torch.optim.SGD}[recipe["optimiser"]](
        network.parameters(), lr=recipe["learning_rate"], weight_decay=recipe["l2"]
    )
    inputs = torch.tensor(spec.data.inputs).float() / torch.tensor(highest).clamp(min=1)
    labels = torch.tensor(spec.data.labels).float()
    order = random_stream("order", spec.seed)
    for _ in range(recipe["epochs"]):
        for rows in torch.from_numpy(order.permutation(len(labels))).split(recipe["batch_size"]):
            optimiser.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(network(inputs[rows]).squeeze(1), labels[rows]).backward()
            optimiser.step()
    return linears
