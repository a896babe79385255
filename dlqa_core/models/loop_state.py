"""Capture and restore everything that one epoch of training hands to the next."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from dlqa_core.models.base import Network
from dlqa_core.models.checkpoints import TrainingState
from dlqa_core.models.early_stopping import BestEpoch, restore_state, state_of


@dataclass
class LoopState:
    """A loop state is a network in training, with its optimiser, its order of rows and its best epoch.

    PyTorch's global generator belongs to it too, so capture and restore it within the block that seeds that.
    """

    network: Network
    optimiser: torch.optim.Optimizer
    order: np.random.Generator
    device: torch.device
    best: BestEpoch = field(default_factory=BestEpoch)

    def captured(self) -> TrainingState:
        generators = {"cpu": torch.get_rng_state()}
        if self.device.type == "cuda":
            generators["cuda"] = torch.cuda.get_rng_state(self.device)
        parts = {"network": state_of(self.network), "best": self.best.state, "generators": generators}
        parts |= {f"optimiser {at}": each for at, each in self.optimiser.state_dict()["state"].items()}
        return TrainingState(
            {f"{part}/{name}": each for part, tensors in parts.items() for name, each in tensors.items()},
            {"order": self.order.bit_generator.state, "best": [self.best.number, self.best.loss]},
        )

    def restore(self, state: TrainingState) -> int:
        """Take on the state, and return how many epochs it has done. That of another network is ignored."""
        parts: dict[str, dict[str, Tensor]] = {}
        for key, tensor in state.tensors.items():
            part, _, name = key.partition("/")
            parts.setdefault(part, {})[name] = tensor
        if _shapes(parts.get("network", {})) != _shapes(state_of(self.network)):
            return 0  # the user's factory may import code that has changed, which no identity notices
        restore_state(self.network, parts["network"])
        moments = {
            at: {name: _laid_out_like(parameter, each) for name, each in parts[f"optimiser {at}"].items()}
            for at, parameter in enumerate(self.optimiser.param_groups[0]["params"])
            if f"optimiser {at}" in parts
        }
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.order.bit_generator.state = state.notes["order"]
        number, loss = state.notes["best"]
        self.best = BestEpoch(number, loss, parts.get("best", {}))
        torch.set_rng_state(parts["generators"]["cpu"])
        if self.device.type == "cuda" and "cuda" in parts["generators"]:
            torch.cuda.set_rng_state(parts["generators"]["cuda"], self.device)
        return state.notes["epoch"]


def _shapes(state: dict[str, Tensor]) -> dict[str, torch.Size]:
    return {name: each.shape for name, each in state.items()}


def _laid_out_like(parameter: Tensor, stored: Tensor) -> Tensor:
    """Give a moment its parameter's memory layout, which fused Adam takes for granted."""
    return torch.empty_like(parameter).copy_(stored) if stored.shape == parameter.shape else stored
