"""One swarm at a time, with each pass of dropout on its own."""

import torch

from dlqa_core.manifold.classifier import PASSES, entropy_in_bits, features_of
from dlqa_core.manifold.swarms import fitness_of


def one_swarm(fitness, positions, pulls):
    """`pulls` holds the two uniform draws of each iteration."""
    velocities, bests, records = torch.zeros_like(positions), positions.clone(), fitness(positions)
    for own, shared in pulls:
        nearest = torch.cdist(positions, positions, p=1).argsort(dim=1)[:, :4]
        leaders = nearest[torch.arange(len(nearest)), records[nearest].argmax(dim=1)]
        velocities = 0.2 * velocities + 0.8 * own * (bests - positions) + 0.3 * shared * (bests[leaders] - positions)
        positions = (positions + velocities).clamp(-3, 3)
        values = fitness(positions)
        better = values > records
        bests[better], records[better] = positions[better], values[better]
    return bests[records.argmax()]


def plain_fitness(sampler, subject):
    autoencoder, network = sampler.manifold.autoencoder(subject), sampler.classifier.network(subject).train()

    def fitness(codes, label):
        hidden = network[:-2](features_of(autoencoder, codes, torch.full((len(codes),), label, device=codes.device)))
        chances = torch.stack([network[-2:](hidden).softmax(dim=1) for _ in range(PASSES)]).mean(dim=0)
        return fitness_of(codes, entropy_in_bits(chances), 2, 1)

    return fitness
