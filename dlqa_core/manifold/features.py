"""Extract features of images with a function of the user's, and compare two sets of features."""

import torch
from torch import Tensor

from dlqa_core.base.errors import InputError
from dlqa_core.base.user_code import Reference, blaming
from dlqa_core.manifold.vae import in_passes
from dlqa_core.models.fitting import as_floats


def own_features(function: Reference, images: Tensor) -> Tensor:
    """Apply the user's function to the images, and return their features shaped (images, features)."""

    def of_part(part: Tensor) -> Tensor:
        with blaming(f"The function {function.attribute}"), torch.no_grad():
            features = torch.as_tensor(function.load()(as_floats(part).clone())).to(part.device, torch.float32)
        if features.ndim < 2 or len(features) != len(part) or not features.isfinite().all():
            raise InputError(f"{function.attribute} must give a row of finite numbers for each image.")
        return features.flatten(1)

    return in_passes(of_part, images.shape[1:].numel(), images)


def frechet_distance(first: Tensor, second: Tensor) -> float:
    """Return the Fréchet distance between the Gaussians that fit two sets of features (Heusel et al. 2017)."""
    first, second = first.double(), second.double()
    one, other = (torch.atleast_2d(each.T.cov()) for each in (first, second))
    variances, directions = torch.linalg.eigh(one)
    root = directions * variances.clamp(min=0).sqrt() @ directions.T
    shared = torch.linalg.eigvalsh(root @ other @ root).clamp(min=0).sqrt().sum()
    return max(0.0, float((first.mean(dim=0) - second.mean(dim=0)).square().sum() + (one + other).trace() - 2 * shared))
