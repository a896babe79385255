"""Run the searches of the `fairness` experiment, in rows or in images, and collect their counts and examples."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dlqa_core.experiments import image_examples
from dlqa_core.generators.fairness.base import Generator
from dlqa_core.generators.fairness.budget import Budget
from dlqa_core.generators.fairness.guidance import Guide
from dlqa_core.generators.fairness.ledger import Ledger
from dlqa_core.generators.fairness.search import search
from dlqa_core.generators.image_pairs.base import PairGenerator
from dlqa_core.generators.image_pairs.search import PairSearch
from dlqa_core.harness.subject import Subject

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
) -> DiscriminationCounts:
    """Search a table for individual discriminatory instances (IDIs), with all the runs in one batch."""
    ledger = search(generator, subject, [*seeds.values()], budget, guide, inputs)
    distinct_checks, idis = ledger.distinct()
    kept_counts, kept, logits = ledger.kept_idis()
    counts = {"idis": idis, "checks": ledger.checks, "distinct_checks": distinct_checks, "queries": ledger.queries}
    counts["setup_queries"] = ledger.setup_queries
    return DiscriminationCounts(
        {name: each.tolist() for name, each in counts.items()},
        ledger.illegal.tolist(),
        ledger.saw_non_finite.tolist(),
        {"pairs": _example_pairs(subject, ledger, list(seeds))},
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
) -> DiscriminationCounts:
    """Search for pairs of images that are IDIs, in a single run."""
    ((run, seed),) = seeds.items()
    data, before = subject.data, subject.model.queries
    found = PairSearch(generator, subject, data.test, seed, inputs, guide).run(budget)
    counts = {"idis": len(found.rows), "checks": found.checks, "distinct_checks": found.distinct_checks}
    counts |= {"queries": subject.model.queries - before, "setup_queries": 0}
    shown = slice(image_examples.how_many(data, run))
    examples = image_examples.image_records(
        data, run, found.rows[shown], *found.images[shown].unbind(1), *found.predicted[shown].unbind(1)
    )
    return DiscriminationCounts(
        {name: [each] for name, each in counts.items()},
        [0],
        [False],
        {image_examples.SAMPLES: examples},
        [None],
        [found.images[:, 0]],
    )


def _example_pairs(subject: Subject, ledger: Ledger, runs: list[int]) -> list[dict[str, Any]]:
    """Return two records per example: the IDI, and the twin whose logit is furthest on the other side."""
    counts, pairs, logits = ledger.kept_pairs()
    wanted = (counts > 0) & (torch.tensor(runs, device=counts.device) < _RUNS_WITH_EXAMPLE)
    first = (counts.cumsum(dim=0) - counts)[wanted]
    table = subject.data
    return [
        {
            "run": runs[index],
            "member": member,
            "prediction": table.label.words[1 if logit > 0 else 0],
            "codes": codes,
            "words": json.dumps(
                {column.name: column.words[code] for column, code in zip(table.columns, codes, strict=True)},
                ensure_ascii=False,
            ),
        }
        for index, pair, pair_logits in zip(
            wanted.nonzero().flatten().tolist(), pairs[first].long().tolist(), logits[first].tolist(), strict=True
        )
        for member, (codes, logit) in enumerate(zip(pair, pair_logits, strict=True))
    ]
