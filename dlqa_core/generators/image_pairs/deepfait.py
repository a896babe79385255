"""DeepFAIT searches for discrimination by image models."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dlqa_core.base.errors import InputError, at, require
from dlqa_core.base.rng import TorchRng
from dlqa_core.base.rowwise import broadcast_rows
from dlqa_core.base.user_code import Reference, blaming
from dlqa_core.data.images import Images
from dlqa_core.data.names import match_name
from dlqa_core.data.table import Split
from dlqa_core.generators.attacks.base import require_positive, require_steps
from dlqa_core.generators.image_pairs.base import PairGenerator
from dlqa_core.generators.image_pairs.cyclegan import CycleGan
from dlqa_core.harness.model_under_test import ModelUnderTest, Trace
from dlqa_core.harness.prerequisites import Prerequisite
from dlqa_core.harness.subject import Subject

_STRATEGIES = ("gradient", "random", "gaussian")
_ROUNDING = 1e-5


@dataclass(frozen=True, kw_only=True)
class DeepFait(PairGenerator):
    """DeepFAIT pairs an image with its translation into another group, and perturbs both alike.

    A pair that is predicted differently is an IDI. The strategy `gradient` steps against the top class where both
    images' signs agree, and local steps are random ones of 1/255.

    The CycleGAN is far smaller than the paper's, and is trained once for each dataset. Its translators learn a change
    to the image and start as the identity, so the cycle loss has a weight of 2 in place of 10, and there is no identity
    loss. A short training changes tone more than features, which `brightness_contrast_share` measures.
    """

    name = "deepfait"
    paper = "P. Zhang et al. 2021"
    needs = frozenset({"backpropagation"})

    # `mixed` gives each of the other three a third of the seeds.
    strategy: Literal["mixed", "gradient", "random", "gaussian"] = "mixed"
    # The size of a step, as a share of the range of pixels.
    step_size: float = 5 / 255
    # `file.py:name` of your function from a tensor of images, from 0 to 1, to their partners. It takes the place of the
    # CycleGAN, and needs no sensitive attribute.
    transform: Reference | None = None
    # The CycleGAN's two groups. By default the largest.
    between: tuple[str, str] | None = None
    # The steps of its training.
    gan_steps: int = 2000

    def __post_init__(self) -> None:
        require_steps("steps", self.steps)
        require_steps("gan_steps", self.gan_steps)
        require_positive("step_size", self.step_size)

    def check(self, data: Images) -> None:
        if self.transform:
            self._transformed(torch.tensor(data.test.inputs[:4]) / (255 if data.test.inputs.dtype == np.uint8 else 1))
        if self.between or not self.transform:
            self._groups(data)

    def _groups(self, data: Images) -> tuple[int, int]:
        """Return the two groups to translate between: those of `between`, or else the two largest."""
        if data.attribute is None or data.train.groups is None:
            raise InputError(
                "These images have no sensitive attribute. Name one as `sensitive`, give deepfait a `transform` and no "
                "`between`, or list the experiment's `datasets`."
            )
        words, sizes = data.attribute.words, np.bincount(data.train.groups, minlength=data.group_count)
        with at("between"):
            named = [words.index(match_name("group", each, words)) for each in self.between or ()]
        first, second = named or np.argsort(-sizes, kind="stable")[:2].tolist()
        is_usable = first != second and sizes[first] and sizes[second]
        require(bool(is_usable), "between", "two groups that have training images", [words[first], words[second]])
        return first, second

    def prerequisites(self, data: Images) -> list[Prerequisite]:
        return [] if self.transform else [self._gan(data)]

    def _gan(self, data: Images) -> CycleGan:
        return CycleGan(groups=self._groups(data), steps=self.gan_steps)

    def default_validators(self) -> Sequence["DeepFait"]:
        return (dataclasses.replace(self, strategy="mixed"),)

    def eligible(self, data: Images, split: Split) -> NDArray[np.int64]:
        if self.transform and not self.between:
            return np.arange(len(split))
        return np.flatnonzero(np.isin(np.asarray(split.groups), self._groups(data)))

    def translator(self, subject: Subject[Images]) -> Callable[[Tensor, Tensor | None], Tensor]:
        if self.transform:
            return lambda images, groups: self._transformed(images)
        return lambda images, groups: self._gan(subject.data).translate(subject, images, groups)  # type: ignore[arg-type]

    def _transformed(self, images: Tensor) -> Tensor:
        """Apply the user's transform, and check the shape and the range of its result."""
        assert self.transform is not None
        with blaming(f"The transform {self.transform.attribute}"), torch.no_grad():
            partners = torch.as_tensor(self.transform.load()(images.clone())).to(images)
        if partners.shape != images.shape or not -_ROUNDING <= partners.min() <= partners.max() <= 1 + _ROUNDING:
            raise InputError(
                f"The transform must give images from 0 to 1, shaped {tuple(images.shape)} like those that it gets. "
                f"They are shaped {tuple(partners.shape)}, and run from {partners.min():.4g} to {partners.max():.4g}."
            )
        return partners.clamp(0, 1)

    def moves(self, model: ModelUnderTest, pairs: Tensor, rows: Tensor, proposals: int, rng: TorchRng) -> Tensor:
        shape = (len(pairs), proposals, *pairs.shape[2:])
        strategy = rows % 3 if self.strategy == "mixed" else torch.full_like(rows, _STRATEGIES.index(self.strategy))
        moves = rng.whole(shape, -1, 1).float()
        moves = torch.where(broadcast_rows(strategy, moves) == _STRATEGIES.index("gaussian"), rng.normal(shape), moves)
        if len(climbing := pairs[strategy == 0]):
            signs = (
                model.value_and_gradient(climbing.flatten(0, 1), _confidence)
                .gradients.nan_to_num_()
                .sign_()
                .view_as(climbing)
            )
            # The whole step, and then versions that keep about half of it.
            kept = rng.whole((len(climbing), *shape[1:]), 0, 1).index_fill_(1, rows.new_zeros(1), 1)
            moves[strategy == 0] = -(signs[:, :1] * (signs[:, :1] == signs[:, 1:])) * kept
        return self.step_size * moves


def _confidence(inputs: Tensor, trace: Trace) -> Tensor:
    """Return the log-odds of the top class.

    Its gradient has the signs of the top probability's, and does not vanish when that rounds to 1.
    """
    scores = trace.scores.sort(dim=1, descending=True).values
    return scores[:, 0] - scores[:, 1:].logsumexp(dim=1)
