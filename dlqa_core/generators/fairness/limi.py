"""LIMI imitates the model's boundary with a plane in a latent space, and decodes rows from near that plane."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dlqa_core.base.errors import require
from dlqa_core.generators.fairness.base import Generator
from dlqa_core.generators.fairness.phase import Phase
from dlqa_core.generators.fairness.row_decoder import LATENT, RowDecoder, decode
from dlqa_core.harness.subject import Tensors

_CANDIDATES = 3


@dataclass(frozen=True, kw_only=True)
class Limi(Generator):
    """LIMI checks rows that are decoded from near a latent boundary. A VAE stands in for the paper's GAN."""

    name = "limi"
    paper = "Xiao et al. 2023"
    uses_seeds = False
    reads_tensors = True

    # The latent vectors that are labelled.
    samples: int = 5000
    # The confidence that a vector needs to help place the plane.
    confidence: float = 0.7
    # How far from the plane the second and third candidates lie.
    step: float = 0.3

    def __post_init__(self) -> None:
        require(10 <= self.samples <= 1_000_000, "samples", "from 10 to 1,000,000", self.samples)
        require(0.5 <= self.confidence < 1, "confidence", "at least 0.5 and below 1", self.confidence)
        require(self.step >= 0, "step", "at least 0", self.step)

    def prerequisites(self, data: Any) -> list[Any]:
        return [RowDecoder()]

    def explore(self, phase: Phase) -> None:
        decoder, device = phase.shared(RowDecoder()), phase.active.device
        planes = torch.tensor(
            np.stack([self._plane(phase, decoder, run) for run in range(phase.shape[0])]), device=device
        )
        planes, turns = planes[:, None, None], torch.arange(_CANDIDATES, device=device)
        # Each lane's candidates, of which those before `following` are done with.
        held = phase.space.highest.new_zeros(*phase.shape, _CANDIDATES, len(phase.space.highest))
        following = torch.full(phase.shape, _CANDIDATES, device=device)
        for _ in phase.rounds():
            vectors = torch.special.ndtri(phase.uniform(phase.proposals, LATENT).double().clamp(min=1e-7))
            fresh = decode(decoder, phase.table, candidates(vectors, planes[..., :-1], planes[..., -1], self.step))
            fresh = torch.where(phase.space.is_free, fresh, phase.uniform_inputs().unsqueeze(3))
            is_left = phase.is_new(held) & (turns >= following[..., None])
            goes_on = is_left.any(dim=2)[..., None, None]
            offered = torch.where(goes_on[..., None], held.unsqueeze(2), fresh)
            turn = torch.where(goes_on, is_left.unsqueeze(2), phase.is_new(fresh)).byte().argmax(dim=3)
            checked = phase.check(offered.take_along_dim(turn[..., None, None], dim=3).squeeze(3))
            held = offered.take_along_dim(checked.choice[..., None, None, None], dim=2).squeeze(2)
            following = (turn.gather(2, checked.choice[..., None]).squeeze(2) + 1).masked_fill_(
                checked.is_idi, _CANDIDATES
            )

    def _plane(self, phase: Phase, decoder: Tensors, run: int) -> Any:
        """Return the weights and then the offset of a run's plane, or zeros if it has none."""
        from sklearn.svm import LinearSVC

        vectors = phase.random(run).normal(size=(self.samples, LATENT))
        rows = decode(decoder, phase.table, torch.tensor(vectors, device=phase.active.device))
        logits = phase.label(run, rows).cpu().numpy()
        is_confident = np.abs(logits) > math.log(self.confidence / (1 - self.confidence))
        if len(np.unique(labels := logits[is_confident] > 0)) < 2:
            phase.note(run, "a class had no confident sample, so plain decoded samples were checked")
            return np.zeros(LATENT + 1)
        machine = LinearSVC(class_weight="balanced", dual=False).fit(vectors[is_confident], labels)
        return np.append(machine.coef_, machine.intercept_)


def candidates(vectors: Tensor, weights: Tensor, offset: Tensor, step: float) -> Tensor:
    """Return each vector's projection on the plane, and the points a step to either side, shaped (..., 3, latent)."""
    length = weights.norm(dim=-1, keepdim=True).clamp(min=1e-300)
    normal = weights / length
    projected = vectors - ((vectors * normal).sum(dim=-1, keepdim=True) + offset[..., None] / length) * normal
    return torch.stack([projected, projected + step * normal, projected - step * normal], dim=-2)
