"""Time DSA against dnn-tip, set-up included, for 1,000 inputs and 20,000 traces of 64 neurons in two classes."""

import contextlib
import io

import numpy as np
import torch
from dnn_tip.surprise import DSA

from benchmarks.common import report, timed, use_one_core
from dlqa_core.metrics.coverage.dsa import DistanceSurprise
from dlqa_core.metrics.coverage.surprise import score_by_class


def main() -> None:
    use_one_core()
    random = np.random.default_rng(0)
    train, test = (np.maximum(random.normal(size=(rows, 64)), 0) for rows in (20_000, 1000))
    train_classes, test_classes = ((each[:, 0] > 0).astype(int) for each in (train, test))

    def batched() -> np.ndarray:
        scorers = DistanceSurprise().scorers([torch.from_numpy(train[train_classes == each]) for each in (0, 1)])
        return score_by_class(scorers, torch.from_numpy(test), torch.from_numpy(test_classes)).numpy()

    ours, our_scores = timed(batched, repeats=3)
    with contextlib.redirect_stderr(io.StringIO()):
        theirs, their_scores = timed(lambda: DSA(train, train_classes)(test, test_classes))
    np.testing.assert_allclose(our_scores, their_scores, rtol=1e-9)
    report("DSA", f"{ours:.3f} s against {theirs:.1f} s, {theirs / ours:.0f} times", theirs / ours, at_least=200)


if __name__ == "__main__":
    main()
