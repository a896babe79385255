"""Time a search with all swarms at once against one at a time, and the coverage of a million codes.

A conditional search sends every particle through the decoder's dense layers, which costs as much in a batch as alone.
"""

import resource

import torch

from benchmarks.common import arguments, report, timed, use_one_core
from dlqa_core import load_images
from dlqa_core.base.rng import TorchRng
from dlqa_core.generators.samplers.base import Sampler
from dlqa_core.harness.subject import Subject
from dlqa_core.manifold.grid import LatentGrid
from dlqa_core.manifold.vae import Vae
from dlqa_core.metrics.coverage.criteria import KeyCriterion
from tests.helpers import image_subject
from tests.plain.swarms import one_swarm, plain_fitness

_TESTS, _TIMED_ALONE = 1000, 20


def compare_search(subject: Subject, name: str, dimensions: int) -> None:
    sampler, rng = (
        Sampler.named(name)(dimensions=dimensions, vae=Vae(epochs=1)),
        TorchRng(subject.model.device, "benchmark"),
    )
    fitness, shape = plain_fitness(sampler, subject), (max(8, dimensions), dimensions)
    propose, labels = sampler.proposer(subject, rng), rng.whole((_TESTS,), 0, 9)

    def alone(label: int) -> None:
        best = one_swarm(lambda codes: fitness(codes, label), rng.normal(shape), rng.uniform((10, 2, *shape)))
        sampler.decoded(subject, best[None], torch.tensor([label]))

    fast, _ = timed(lambda: [propose(part) for part in labels.split(250)])
    slow = timed(lambda: [alone(each) for each in labels[:_TIMED_ALONE].tolist()])[0] * _TESTS / _TIMED_ALONE
    report(
        f"1,000 tests by {name} search in {dimensions} dimensions",
        f"{fast:.1f} s against {slow:.0f}, {slow / fast:.1f} times",
        slow / fast,
        at_least=20,
    )


def measure_coverage(sections: int, dimensions: int) -> None:
    codes = torch.randn(1_000_000, dimensions, generator=torch.Generator().manual_seed(0))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    def cover() -> float:
        grid = LatentGrid.of(codes[:60_000], sections)
        coverage = KeyCriterion(lambda trace: trace.logits).coverage(1, codes.device)
        for part in codes.split(50_000):
            coverage.add(grid.keys(part), torch.zeros(len(part), dtype=torch.long))
            coverage.end_round()
        return float(coverage.adequacy())

    seconds, regions = timed(cover)
    growth = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    figures = f"{seconds:.1f} s and {growth:.0f} MB, for {regions:,.0f} cells hit"
    report(f"A million codes among {sections}^{dimensions} cells", figures, seconds, at_most=10)


def main() -> None:
    data = arguments(__doc__).data
    use_one_core()
    measure_coverage(5, 7)
    measure_coverage(10, 32)
    subject = image_subject(load_images("mnist", root=data, max_rows=3000), epochs=1)
    for name in ("unconditional", "conditional"):
        for dimensions in (6, 32):
            compare_search(subject, name, dimensions)


if __name__ == "__main__":
    main()
