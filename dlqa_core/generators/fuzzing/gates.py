"""A gate lets an adequacy metric or a novelty measure decide which mutants a fuzzer keeps."""

import torch
from torch import Tensor

from dlqa_core.harness.model_under_test import Trace
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.coverage.base import Metric
from dlqa_core.metrics.coverage.criteria import Criterion
from dlqa_core.metrics.novelty.base import Gate, Novelty


def gate_of(guidance: Metric | Novelty, subject: Subject) -> Gate | None:
    """Return a fresh gate for the guidance, or None if the metric gives no guidance."""
    if isinstance(guidance, Novelty):
        return guidance.gate()
    criterion = guidance.fitted(subject)
    return None if criterion is None else CoverageGate(criterion, subject.model.device)


class CoverageGate:
    """A coverage gate admits the inputs that add to a criterion's coverage."""

    def __init__(self, criterion: Criterion, device: torch.device) -> None:
        self._criterion, self._coverage = criterion, criterion.coverage(1, device)

    def admit(self, trace: Trace, wanted: Tensor, most: int) -> Tensor:
        """Return the positions of the first `most` of the `wanted` inputs that add coverage, and record their hits.

        Taken in turn, an input adds coverage exactly if it is the first to hit some uncovered target.
        """
        rows = wanted.nonzero().squeeze(1)
        if not len(rows):
            return rows
        hits = self._criterion.hits(trace)[rows]
        admitted = self._coverage.first_to_cover(hits)[:most]
        self._coverage.add(hits[admitted], torch.zeros_like(admitted))
        self._coverage.end_round()
        return rows[admitted]

    def adequacy(self) -> float:
        return float(self._coverage.adequacy())
