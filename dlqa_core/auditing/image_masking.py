"""Look for what makes an attack fail although the model is not robust, after Athalye et al. (2018)."""

import torch
from torch import Tensor

from dlqa_core.base.rng import TorchRng
from dlqa_core.base.rowwise import choose, norms
from dlqa_core.generators.attacks.finite_differences import nudges
from dlqa_core.harness.judge import rounding_allowance
from dlqa_core.harness.losses import cross_entropy, margin, margin_loss, of_class
from dlqa_core.harness.model_under_test import ModelUnderTest, lead

# Outside this range of leads, the cross-entropy heeds all classes alike, or loses the label's gradient in float64.
_USUAL_LEADS = (0.1, 36.0)
# From small enough for a deep network to be linear, to large enough to show in low precision.
_STEP_SIZES = (1e-4, 1e-3, 4e-3, 0.016, 0.06)
_LEAST_CORRELATION, _LEAST_IN_LOW_PRECISION = 0.95, 0.8
_DIFFERENCES, _NUDGES, _SHARE_NUDGED = 128, 8, 0.05
_HALVINGS = 16
_SUMS, _TERMS = 64, 16


class ModelProbe:
    """A probe tries a model around some images that it gets right. Each finding is a share of those images."""

    def __init__(self, model: ModelUnderTest, seeds: Tensor, labels: Tensor, epsilon: float, seed: str) -> None:
        self._model, self._seeds, self._labels, self._epsilon = model, seeds, labels, epsilon
        self._rng = TorchRng(model.device, "probe", seed)
        # An attack starts from such points, and a gradient may be undefined at a real image alone.
        self._nearby = self._moved(self._rng.uniform(seeds.shape, -1, 1))

    def _moved(self, directions: Tensor) -> Tensor:
        return (self._seeds + self._epsilon * directions).clamp(0, 1)

    def broken_outputs(self) -> float:
        """Return the share near which the outputs are not finite."""
        scores = self._model.scores(self._moved(self._rng.signs(self._seeds.shape)))
        return share_of(~scores.isfinite().all(dim=1))

    def flat_outputs(self) -> float:
        """Return the share near which a small change mostly leaves the margin just as it was."""
        signs = self._rng.signs(self._seeds.shape)
        before, unchanged = self._margins(self._moved(signs)), torch.zeros_like(self._labels)
        for _ in range(_NUDGES):
            draws = self._rng.uniform(signs.shape).flatten(1)
            is_nudged = (draws <= draws.amin(dim=1, keepdim=True).clamp(min=_SHARE_NUDGED)).view_as(signs)
            unchanged += self._margins(self._moved(torch.where(is_nudged, -signs, signs))) == before
        return share_of(unchanged > _NUDGES / 2)

    def jumping_outputs(self, others: Tensor) -> float:
        """Return the share whose margin gives no warning of the boundary, on the way to one of the `others`."""
        differs = self._model.scores(others).argmax(dim=1) != self._labels.unsqueeze(1)
        if not (rows := differs.any(dim=1)).any():
            return 0.0
        inside, outside, labels = self._seeds[rows], others[differs[rows].byte().argmax(dim=1)], self._labels[rows]
        first = margin(self._model.scores(inside), labels)
        for _ in range(_HALVINGS):
            middle = (inside + outside) / 2
            is_right = self._model.scores(middle).argmax(dim=1) == labels
            inside, outside = choose(is_right, middle, inside), choose(is_right, outside, middle)
        return share_of(margin(self._model.scores(inside), labels) > first / 2)

    def hides_single_values(self) -> bool:
        """Return whether the effects of changing single values fail to add up to that of changing them together."""
        sums, wholes = [], []
        for turn in range(_SUMS):
            image, label = self._nearby[turn % len(self._labels)], self._labels[turn % len(self._labels)]
            places = self._rng.permutation(image.numel())[:_TERMS, None]
            singles = image.new_zeros(len(places), image.numel())
            singles.scatter_(1, places, nudges(image, self._epsilon).flatten()[places])
            changes = torch.cat([0 * singles[:1], singles.sum(dim=0, keepdim=True), singles])
            scores = self._model.scores(image + changes.view(-1, *image.shape)).double()
            leads = scores[:, label] - scores[:, scores[0].index_fill(0, label, -torch.inf).argmax()]
            wholes.append(leads[1] - leads[0])
            sums.append((leads[2:] - leads[0]).sum())
        return (
            not torch.corrcoef(torch.stack([torch.stack(sums), torch.stack(wholes)]))[0, 1] >= _LEAST_IN_LOW_PRECISION
        )

    def _margins(self, inputs: Tensor) -> Tensor:
        return margin(self._model.scores(inputs), self._labels)

    def useless_gradients(self) -> dict[str, float]:
        """Return the shares near which the margin's gradient is `not finite`, and `all zero`."""
        gradients = self._model.value_and_gradient(self._nearby, margin_loss, self._labels).gradients.flatten(1)
        return {"not finite": share_of(~gradients.isfinite().all(dim=1)), "all zero": share_of(~gradients.any(dim=1))}

    def has_misleading_gradients(self) -> bool:
        """Return whether the gradients fail to predict finite differences, at every size of step."""
        rows = torch.arange(_DIFFERENCES, device=self._labels.device) % len(self._labels)
        nearby, labels = self._nearby[rows], self._labels[rows]
        least = _LEAST_IN_LOW_PRECISION if self._is_coarse() else _LEAST_CORRELATION
        return not any(self._correlation(nearby.clamp(size, 1 - size), labels, size) >= least for size in _STEP_SIZES)

    def _is_coarse(self) -> bool:
        """Return whether the margins have no more digits than half precision gives."""
        margins = self._margins(self._nearby)
        mantissas = margins.frexp().mantissa
        return share_of(mantissas * 2**16 % 1 == 0) > 0.5

    def _correlation(self, inputs: Tensor, labels: Tensor, size: float) -> float:
        """Correlate the changes that the gradients predict along random directions with the real ones."""
        _, gradients, trace = self._model.value_and_gradient(inputs, margin_loss, labels)
        rivals = trace.scores.scatter(1, labels.unsqueeze(1), -torch.inf).argmax(dim=1)
        steps = size * self._rng.signs(inputs.shape)
        change = self._model.scores(inputs + steps).double() - self._model.scores(inputs - steps)
        real = of_class(change, rivals) - of_class(change, labels)
        predicted = (gradients.double() * steps).flatten(1).sum(dim=1)
        # In units of its own gradient, so that every image counts alike.
        pairs = torch.stack([real, predicted]) / norms(gradients.double())
        real, predicted = pairs[:, pairs.isfinite().all(dim=0)]
        return float(real @ predicted / (real.norm() * predicted.norm()))

    def has_odd_scale(self) -> bool:
        """Return whether the logits' scale or offset blunts the cross-entropy, or the judge's rounding allowance."""
        scores = self._model.scores(self._seeds)
        usual = float(lead(scores).median())
        if not _USUAL_LEADS[0] <= usual <= _USUAL_LEADS[1] or rounding_allowance(scores).median() > usual / 100:
            return True
        if "backpropagation" not in self._model.offers:
            return False
        # Half precision loses a small gradient on its way back.
        gradients = self._model.value_and_gradient(self._nearby, cross_entropy, self._labels).gradients
        return share_of(~gradients.flatten(1).any(dim=1)) > 0.1


def share_of(mask: Tensor) -> float:
    return float(mask.double().mean())
