"""Every method reaches a network through one wrapper, the model under test."""

import contextlib
import copy
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from dlqa_core.models.base import Network, TrainingSpec, per_class
from dlqa_core.models.dropout import DropoutSampler
from dlqa_core.models.fitting import as_floats, fit
from dlqa_core.models.shortcuts import FrozenConvolutions

# Rows per pass are chosen so that a pass's activations stay in a CPU's cache, or fill a GPU.
_VALUES_PER_PASS = {"cpu": 1 << 18, "cuda": 1 << 26}
# A convolution works through its maps piece by piece, so only the cost of each call counts against a small pass.
_TIMES_MORE_FOR_IMAGES = 4


class Trace(NamedTuple):
    """A trace holds a pass's logits, and each hidden layer's neurons shaped (rows, neurons).

    A channel's spatial mean is one neuron.
    """

    logits: Tensor
    layers: list[Tensor]
    # For the layers that were asked for, the Frobenius norm of each channel's map.
    norms: Mapping[int, Tensor] = MappingProxyType({})
    # For a metric that looks at the inputs themselves. Images may be bytes.
    inputs: Tensor | None = None

    @property
    def scores(self) -> Tensor:
        return per_class(self.logits)

    @property
    def predicted(self) -> Tensor:
        return self.scores.argmax(dim=1)

    @property
    def neurons(self) -> Tensor:
        return torch.cat(self.layers, dim=1)


class ValueAndGradient(NamedTuple):
    """A `ValueAndGradient` holds an objective's value and gradient at each input, and the model's trace there."""

    values: Tensor
    gradients: Tensor
    trace: Trace


def lead(logits: Tensor) -> Tensor:
    """Return how far the best of several classes is ahead of the second."""
    return -logits.topk(2).values.diff().squeeze(-1)


class ModelUnderTest:
    """The model under test wraps a network, and owns its device, evaluation mode, batching and count of queries.

    Inputs are rows of codes, or images with pixels from 0 to 1. A tie between classes goes to the first, so a single
    logit predicts `logit > 0`. A query is one input sent through the network, for any purpose.
    """

    def __init__(self, network: Network, input_shape: Sequence[int], device: torch.device) -> None:
        self._network = network.frozen_on(device)
        self.input_shape, self.device = tuple(input_shape), device
        self.is_regression, self.queries = network.is_regression, 0
        probe = torch.zeros(2, *input_shape, device=device)
        logits, layers = self._network.trace(probe)
        self._logits_shape = logits.shape[1:]
        self.class_count = per_class(logits).shape[1]
        self.widths = [layer.shape[1] for layer in layers]
        self.layers = self._network.describe_layers(probe)
        values = _VALUES_PER_PASS.get(device.type, _VALUES_PER_PASS["cuda"])
        values *= _TIMES_MORE_FOR_IMAGES if probe.ndim > 2 else 1
        per_row = math.prod(input_shape) + sum(layer.values for layer in self.layers)
        self.planned_batch_size = max(network.fewest_rows_per_pass, values // per_row)
        self.batch_size = self.planned_batch_size
        # If any are listed, finite differences are taken in these columns alone, and are 0 in the others.
        self.differenced_columns: list[int] = []

    @property
    def offers(self) -> frozenset[str]:
        """Name what the model can provide, in the words of a method's `needs`.

        Finite differences can stand in for `gradients`, but not for `backpropagation`.
        """
        network = self._network
        has = {"activations": bool(self.widths), "backpropagation": network.is_differentiable}
        has["classes"] = not self.is_regression
        has["gradients"] = network.is_differentiable or bool(network.highest)
        has["weights"] = next(network.parameters(), None) is not None and network.is_differentiable
        return frozenset(name for name in has if has[name])

    @property
    def queries_per_gradient(self) -> int:
        return 1 if self._network.is_differentiable else 1 + (len(self.differenced_columns) or self.input_shape[0])

    def stored(self, inputs: ArrayLike) -> Tensor:
        """Put the inputs on the device. Images stay bytes, which need a quarter of the memory.

        `logits`, `scores` and `traces` also take inputs in this form.
        """
        tensor = torch.tensor(inputs, device=self.device)
        return tensor if tensor.ndim > 2 else tensor.float()

    def as_inputs(self, inputs: ArrayLike) -> Tensor:
        """Put the inputs on the device as floats, with pixels from 0 to 1."""
        return as_floats(self.stored(inputs))

    def logits(self, inputs: Tensor) -> Tensor:
        # Filled in place: small results left between large passes would keep freed memory from being reused.
        logits = torch.empty(len(inputs), *self._logits_shape, device=inputs.device)
        for batch, part in zip(self._batches(inputs), logits.split(self.batch_size), strict=True):
            part.copy_(self._network(batch))
        return logits

    def scores(self, inputs: Tensor) -> Tensor:
        """Return the logits shaped (rows, classes), also where two classes share one logit."""
        return per_class(self.logits(inputs))

    def traces(self, inputs: Tensor, *, together: int = 1, norms: Collection[int] = ()) -> Iterator[Trace]:
        """Yield one trace per pass, so that all activations are never held at once.

        Each `together` consecutive rows stay in one pass.
        """
        for batch in self._batches(inputs, together):
            yield Trace(*self._network.trace_with_norms(batch, norms), batch)

    def dropout_scores(self, inputs: Tensor, passes: int) -> Iterator[Tensor]:
        """Yield scores with dropout on, batch by batch, each shaped (passes, rows, classes).

        The dropout draws from PyTorch's global generator.
        """
        sampler = DropoutSampler(self._network, as_floats(inputs[[0, -1]]), passes)
        self.queries += passes * len(inputs)
        for batch in inputs.split(min(self.batch_size, sampler.most_rows)):
            yield per_class(sampler(as_floats(batch)).flatten(0, 1)).unflatten(0, (passes, len(batch)))

    def trace(self, inputs: Tensor) -> Trace:
        return joined([each._replace(inputs=None) for each in self.traces(inputs)])._replace(inputs=inputs)

    def value_and_gradient(
        self,
        inputs: Tensor,
        objective: Callable[..., Tensor],
        *per_row: Tensor,
        traced: bool = False,
        second_order: bool = False,
    ) -> ValueAndGradient:
        """Evaluate an objective at each input, and differentiate it with respect to that input.

        `objective(inputs, trace, *per_row)` gives a value for each row. The trace has layers only if `traced`.
        """
        values, traces, gradients = [], [], torch.empty_like(inputs)
        if not len(inputs):
            return ValueAndGradient(inputs.new_zeros(0), gradients, self.trace(inputs))
        parts = (each.split(self.batch_size) for each in (gradients, *per_row))
        with torch.enable_grad():
            for batch, gradient, *others in zip(self._batches(inputs), *parts, strict=True):
                leaf = batch.detach().requires_grad_()
                with FrozenConvolutions() if second_order else contextlib.nullcontext():
                    trace = Trace(*self._network.trace(leaf)) if traced else Trace(self._network(leaf), [])
                value = objective(leaf, trace, *others)
                gradient.copy_(torch.autograd.grad(value.sum(), leaf, materialize_grads=True)[0])
                values.append(value.detach())
                traces.append(Trace(trace.logits.detach(), [layer.detach() for layer in trace.layers]))
        return ValueAndGradient(torch.cat(values), gradients, joined(traces))

    def changed_copy(self, change: Callable[[Network], Network]) -> "ModelUnderTest":
        return ModelUnderTest(change(copy.deepcopy(self._network)), self.input_shape, self.device)

    def retrained(self, spec: TrainingSpec) -> "ModelUnderTest":
        return self.changed_copy(lambda network: fit(network, spec, self.device))

    def with_weights(self, weights: Mapping[str, Tensor]) -> "ModelUnderTest":
        return self.changed_copy(lambda network: network.load_weights(weights))

    def weights(self) -> dict[str, Tensor]:
        return self._network.weights()

    def gradients(self, inputs: Tensor) -> Tensor:
        """Return the gradient, with respect to each row, of its logit or of its predicted class's lead."""
        if self._network.is_differentiable:
            queries = self.queries
            try:
                return self.value_and_gradient(inputs, _own_lead).gradients
            except RuntimeError as error:
                # A module that was only ever meant for inference may cut its graph, or overwrite part of it.
                if not self._network.highest or not re.search("does not require grad|inplace operation", str(error)):
                    raise
            self._network.is_differentiable, self.queries = False, queries
        return self._differences(inputs)

    def _differences(self, inputs: Tensor) -> Tensor:
        """Estimate gradients by finite differences over one code in each column, as in MAFT.

        From a column's largest code, the step is downwards.
        """
        highest = inputs.new_tensor(self._network.highest)
        columns = torch.tensor(self.differenced_columns or range(len(highest)), device=inputs.device)
        directions = torch.nn.functional.one_hot(columns, len(highest)).to(inputs)
        gradients = []
        for batch in inputs.split(max(1, self.batch_size // len(columns))):
            steps = (torch.where(batch < highest, 1.0, -1.0) * (highest > 0))[:, columns]
            around = torch.cat([batch.unsqueeze(1), batch.unsqueeze(1) + steps.unsqueeze(2) * directions], dim=1)
            logits = self.logits(around.flatten(0, 1)).unflatten(0, around.shape[:2])
            if self.class_count > 2:
                best_two = logits[:, :1].topk(2).indices.expand(-1, around.shape[1], -1)
                logits = -logits.gather(2, best_two).diff().squeeze(2)
            gradients.append((logits[:, 1:] - logits[:, :1]) * steps)
        return torch.zeros_like(inputs).index_copy_(1, columns, torch.cat(gradients))

    def _batches(self, inputs: Tensor, together: int = 1) -> Iterator[Tensor]:
        self.queries += len(inputs)
        return map(as_floats, inputs.split(max(1, self.batch_size // together) * together))


def _own_lead(inputs: Tensor, trace: Trace) -> Tensor:
    return trace.logits if trace.logits.ndim == 1 else lead(trace.logits)


def joined(traces: Sequence[Trace]) -> Trace:
    """Concatenate the traces of several passes into one."""
    if len(traces) == 1:
        return traces[0]
    logits, layers, norms, inputs = zip(*traces, strict=True)
    return Trace(
        torch.cat(logits),
        [torch.cat(parts) for parts in zip(*layers, strict=True)],
        {at: torch.cat([each[at] for each in norms]) for at in norms[0]},
        None if inputs[0] is None else torch.cat(inputs),
    )
