"""Run the searches of the `fairness` experiment, in rows or in images, and collect their counts and examples."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dlqa_core.experiments import image_examples
from dlqa_core.experiments.base import KeptFindings
from dlqa_core.generators.fairness.base import Generator
from dlqa_core.generators.fairness.budget import Budget
from dlqa_core.generators.fairness.guidance import Guide
from dlqa_core.generators.fairness.ledger import Ledger
from dlqa_core.generators.fairness.search import search
from dlqa_core.generators.image_pairs.base import PairGenerator
from dlqa_core.generators.image_pairs.search import PairSearch
from dlqa_core.harness.subject import Subject

PAIR_FINDINGS = "pair_findings"
# The first IDI of each of this many runs is stored as an example.
_RUNS_WITH_EXAMPLE = 5


class DiscriminationCounts(NamedTuple):
    """The counts say what a batch of searches checked and found. Each list has one entry per run."""

    counts: dict[str, list[Any]]
    illegal: list[int]
    saw_non_finite: list[bool]
    samples: dict[str, list[dict[str, Any]]]
    notes: Sequence[str | None]
    idis: Sequence[Tensor]
    # For rows: the logits of each IDI's twins, and the queries that had been spent when it was found.
    logits: Sequence[Tensor] = ()
    found_at: Sequence[Tensor] = ()


def search_rows(
    subject: Subject,
    generator: Generator,
    seeds: dict[int, str],
    budget: Budget,
    inputs: int | None,
    guide: Guide | None,
    findings: KeptFindings,
) -> DiscriminationCounts:
    """Search a table for individual discriminatory instances (IDIs), with all the runs in one batch."""
    ledger = search(generator, subject, [*seeds.values()], budget, guide, inputs)
    distinct_checks, idis = ledger.distinct()
    kept_counts, kept, logits = ledger.kept_idis()
    counts = {"idis": idis, "checks": ledger.checks, "distinct_checks": distinct_checks, "queries": ledger.queries}
    counts["setup_queries"] = ledger.setup_queries
    samples = {} if findings == "none" else {"pairs": _example_pairs(subject, ledger, list(seeds))}
    if findings == "all":
        samples[PAIR_FINDINGS] = _every_pair(subject, ledger, list(seeds))
    return DiscriminationCounts(
        {name: each.tolist() for name, each in counts.items()},
        ledger.illegal.tolist(),
        ledger.saw_non_finite.tolist(),
        samples,
        ledger.notes,
        *(each.split(kept_counts.tolist()) for each in (kept, logits, ledger.found_at())),
    )


def search_images(
    subject: Subject,
    generator: PairGenerator,
    seeds: dict[int, str],
    budget: Budget,
    inputs: int | None,
    guide: Guide | None,
    findings: KeptFindings,
) -> DiscriminationCounts:
    """Search for pairs of images that are IDIs, in a single run."""
    ((run, seed),) = seeds.items()
    data, before = subject.data, subject.model.queries
    found = PairSearch(generator, subject, data.test, seed, inputs, guide).run(budget)
    counts = {"idis": len(found.rows), "checks": found.checks, "distinct_checks": found.distinct_checks}
    counts |= {"queries": subject.model.queries - before, "setup_queries": 0}

    def records(most: int | None = None) -> list[dict[str, Any]]:
        images, predicted = found.images[:most], found.predicted[:most]
        columns = images[:, 0], images[:, 1], predicted[:, 0], predicted[:, 1], found.found_at[:most]
        return image_examples.image_records(data, run, found.rows[:most], *columns)

    return DiscriminationCounts(
        {name: [each] for name, each in counts.items()},
        [0],
        [False],
        image_examples.image_samples(findings, records(image_examples.how_many(data, run)), records),
        [None],
        [found.images[:, 0]],
    )


def _example_pairs(subject: Subject, ledger: Ledger, runs: list[int]) -> list[dict[str, Any]]:
    """Return two records per example: the IDI, and the twin whose logit is furthest on the other side."""
    counts, pairs, logits = ledger.kept_pairs()
    wanted = (counts > 0) & (torch.tensor(runs, device=counts.device) < _RUNS_WITH_EXAMPLE)
    first = (counts.cumsum(dim=0) - counts)[wanted]
    columns = wanted.nonzero().flatten(), ledger.found_at()[first], pairs[first].long(), logits[first]
    table = subject.data
    return [
        {
            "run": runs[index],
            "query": query,
            "member": member,
            "prediction": table.label.words[1 if logit > 0 else 0],
            "codes": codes,
            "words": json.dumps(
                {column.name: column.words[code] for column, code in zip(table.columns, codes, strict=True)},
                ensure_ascii=False,
            ),
        }
        for index, query, pair, pair_logits in zip(*(each.tolist() for each in columns), strict=True)
        for member, (codes, logit) in enumerate(zip(pair, pair_logits, strict=True))
    ]


def _every_pair(subject: Subject, ledger: Ledger, runs: list[int]) -> list[dict[str, Any]]:
    """Return one record for each run that found anything, with all its pairs.

    `codes` has the IDIs column after column, which compresses best, and `twin_codes` their twins' sensitive columns.
    """
    counts, pairs, logits = ledger.kept_pairs()
    columns = pairs.short(), logits[:, 0] > 0, ledger.found_at()
    by_run = zip(runs, *(each.cpu().split(counts.tolist()) for each in columns), strict=True)
    return [
        {
            "run": run,
            "queries": found_at.numpy(),
            "is_positive": is_positive.numpy(),
            "codes": own[:, 0].T.flatten().numpy(),
            "twin_codes": own[:, 1, list(subject.data.sensitive)].T.flatten().numpy(),
        }
        for run, own, is_positive, found_at in by_run
        if len(own)
    ]
