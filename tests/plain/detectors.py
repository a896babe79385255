"""pytorch-ood's detectors, each beside dlqa's and on its scale."""

import copy

import torch
from pytorch_ood import detector as theirs

from dlqa_core.metrics.detectors.energy import Energy, VirtualLogitMatching
from dlqa_core.metrics.detectors.features import NearestNeighbours, RelativeMahalanobis
from dlqa_core.metrics.detectors.mahalanobis import Mahalanobis
from dlqa_core.metrics.detectors.softmax import MaximumSoftmax, Odin
from dlqa_core.models.fitting import as_floats
from tests.helpers import plain_module


def counterparts(subject):
    module = plain_module(subject)
    encoder = copy.deepcopy(module)
    last = [name for name, each in encoder.named_modules() if isinstance(each, torch.nn.Linear)][-1]
    encoder.set_submodule(last, torch.nn.Identity())
    with torch.no_grad():
        features = encoder(as_floats(subject.training_inputs()))
    labels = torch.tensor(subject.training.labels, device=features.device).long()
    msp, odin = theirs.MaxSoftmax(module), theirs.ODIN(module, eps=0.0014, temperature=1000)
    plain, stepping = theirs.Mahalanobis(encoder), theirs.MahalanobisODIN(encoder, eps=0.001)
    for each in (plain, stepping):
        each.fit_features(features, labels)
    # They give half the distance, under a covariance that is not divided by the number of rows.
    scale = 2 * len(labels)
    head = module.get_submodule(last)
    by_features = {
        "knn": (NearestNeighbours(k=20), theirs.KNN(encoder, k=20), 1),
        "vim": (VirtualLogitMatching(dimensions=12), theirs.ViM(encoder, 12, head.weight, head.bias), 1),
        "relative_mahalanobis": (RelativeMahalanobis(), theirs.RMD(encoder), len(labels)),
    }

    def fitted(detector, factor):
        # Their kNN hands its features to scikit-learn, so those must be on the CPU.
        device = "cpu" if isinstance(detector, theirs.KNN) else features.device
        detector.fit_features(features.to(device), labels.to(device))
        return torch.no_grad()(lambda x: factor * detector.predict_features(encoder(x).to(device)).to(x.device))

    return {name: (ours, fitted(*other)) for name, (ours, *other) in by_features.items()} | {
        "energy": (Energy(temperature=2), torch.no_grad()(theirs.EnergyBased(module, t=2).predict)),
        "msp": (MaximumSoftmax(), torch.no_grad()(lambda inputs: 1 + msp(inputs))),
        "odin": (Odin(), lambda inputs: 1 + odin(inputs).detach()),
        "mahalanobis": (Mahalanobis(layers="last", step_size=0), torch.no_grad()(lambda inputs: scale * plain(inputs))),
        "mahalanobis with a step": (Mahalanobis(layers="last"), lambda inputs: scale * stepping(inputs).detach()),
    }
