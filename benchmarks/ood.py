"""Time detectors against pytorch-ood's and fuzzing against plain inference, and check that its memory stays flat.

MSP and plain Mahalanobis are one forward pass on either side, so neither can lead. Outlier Exposure scores as MSP does,
and the likelihood ratio has no peer.
"""

import resource

import numpy as np

from benchmarks.common import arguments, report, timed, use_one_core
from dlqa_core import load_images
from dlqa_core.generators.fuzzing.campaign import Campaign, FuzzingBudget
from dlqa_core.generators.fuzzing.gates import gate_of
from dlqa_core.generators.mutators.base import Mutation
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.coverage.base import Metric
from dlqa_core.metrics.novelty.fann import Fann
from tests.helpers import image_subject
from tests.plain.detectors import counterparts

_MUTANTS = 20_000


def compare_detectors(subject: Subject) -> None:
    inputs = subject.model.as_inputs(subject.data.test.inputs[:5000])
    for name, (detector, theirs) in counterparts(subject).items():
        fitted_detector = detector.fitted(subject)
        works = [
            lambda fitted_detector=fitted_detector: fitted_detector.scores(inputs),
            *(lambda rows=rows, theirs=theirs: [theirs(part) for part in inputs.split(rows)] for rows in (64, 256)),
        ]
        # In turns, as the machine's speed drifts.
        own, *others = np.min([[timed(work)[0] for work in works] for _ in range(3)], axis=0)
        ratio = min(others) / own
        report(name, f"{own:.2f} s against {min(others):.2f} s, {ratio:.1f} times", ratio, at_least=1)


def fuzz(subject: Subject, guidance: Metric | Fann, mutants: int, tests: int) -> int:
    campaign = Campaign(inputs=200, budget=FuzzingBudget(mutants=mutants), failures=tests, benign=tests)
    return campaign.run(Mutation.named("all")(), subject, subject.data.test, "", gate_of(guidance, subject)).checked


def compare_with_inference(subject: Subject) -> None:
    inputs = subject.model.as_inputs(subject.data.test.inputs)
    for guidance in [*(Metric.named(name)() for name in ("none", "nc", "kmnc", "nbc", "snac", "tknc")), Fann()]:
        rates = []
        for _ in range(3):
            seconds, checked = timed(lambda guidance=guidance: fuzz(subject, guidance, _MUTANTS, 2000))
            rates.append([checked / seconds, len(inputs) / timed(lambda: subject.model.scores(inputs))[0]])
        own, plain = np.max(rates, axis=0)
        figures = f"{own:,.0f} mutants a second against {plain:,.0f} inputs, {own / plain:.0%}"
        report(f"Fuzzing under {guidance.name}", figures, own / plain, at_least=0.4)


def measure_memory(subject: Subject) -> None:
    """NC never fills its corpus, so the whole budget is spent."""
    peaks = []
    for mutants in (_MUTANTS, 20 * _MUTANTS):
        checked = fuzz(subject, Metric.named("nc")(), mutants, 2000)
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    growth = peaks[1] - peaks[0]
    report(f"Peak memory after {checked:,} mutants", f"{peaks[1]:.0f} MB, {growth:.0f} MB more", growth, at_most=20)


def main() -> None:
    data = arguments(__doc__).data
    use_one_core()
    subject = image_subject(load_images("mnist", root=data), epochs=1)
    measure_memory(subject)
    compare_detectors(subject)
    compare_with_inference(subject)


if __name__ == "__main__":
    main()
