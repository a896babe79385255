"""Compare `boundary` with the published generators on the eight tables that played no part in its design.

Also time AFT, and ask whether retraining on natural findings mends more real rows than retraining on the others.
"""

import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import arguments, report, use_one_core
from dlqa_core import load_dataset
from dlqa_core.base.errors import Undefined
from dlqa_core.experiments.findings import NATURAL_RATE, values
from dlqa_core.generators.fairness.base import Generator
from dlqa_core.generators.fairness.budget import Budget, QueryBudget
from dlqa_core.generators.fairness.row_decoder import RowDecoder
from dlqa_core.generators.fairness.search import search
from dlqa_core.harness.judge import judge_discrimination
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.harness.naturalness import Naturalness, ordinary
from dlqa_core.harness.subject import Subject
from dlqa_core.models.base import Architecture, TrainingSpec
from dlqa_core.models.mlp import Mlp
from dlqa_core.models.space import Space

HELD_OUT = ("compas", "crime", "diabetes", "dutch", "kdd", "law", "oulad", "student")
PUBLISHED = ("aequitas", "adf", "eidig", "fol_fuzz", "aft", "expga", "maft", "neuronfair", "limi", "dice", "grft")
QUERIES, SEEDS = 20_000, ("0", "1")
NETWORK, CPU = Mlp(hidden=(64, 32, 16)), torch.device("cpu")
# What the authors' code found on their Adult network.
AFT_PER_SECOND = 60


def table_of(name: str, root: Path | None, sensitive: str | None = None):
    """At most 10,000 rows, with one sensitive column: by default the first."""
    sensitive = sensitive or load_dataset(name, root=root, max_rows=10_000).sensitive_columns[0].name
    return load_dataset(name, root=root, max_rows=10_000, sensitive=[sensitive])


def trained(architecture: Architecture, table, seed: str = "0") -> Subject:
    recipe = Space(architecture.hyperparameters(), {"epochs": 30} if architecture is NETWORK else {}).default_recipe
    (network,) = architecture.train(table, [TrainingSpec(recipe, table.train, seed)], CPU)
    return Subject(ModelUnderTest(network, table.input_shape, CPU), table, table.train)


def natural_rate(subject: Subject, name: str) -> float:
    generator = Generator.named(name)()
    try:
        subject.require(generator)
    except Undefined:
        return 0.0
    ledger = search(generator, subject, SEEDS, QueryBudget(queries=QUERIES))
    counts, idis, _ = ledger.kept_idis()
    runs = zip(idis.split(counts.tolist()), ledger.queries.tolist(), strict=True)
    rates = [
        values(subject.data, own.numpy(), spent, 3, with_naturalness=True)[0][NATURAL_RATE.name] for own, spent in runs
    ]
    return float(np.mean(rates))


def leads(root: Path | None) -> None:
    found: dict[str, list[tuple[float, float]]] = {"networks": [], "gradient boosting": []}
    for name in HELD_OUT:
        table = table_of(name, root)
        subjects = [trained(each, table) for each in (NETWORK, Architecture.named("gradient_boosting")())]
        decoder = RowDecoder().build(subjects[0])
        for (kind, own), subject in zip(found.items(), subjects, strict=True):
            subject.delivered = {RowDecoder().key: lambda decoder=decoder: decoder}
            rates = {each: natural_rate(subject, each) for each in ("boundary", "real_rows", *PUBLISHED)}
            best = max(PUBLISHED, key=rates.__getitem__)
            report(
                f"{name}, {kind}", ", ".join(f"{each} {rates[each]:.1f}" for each in ("boundary", best, "real_rows"))
            )
            # Where neither finds anything, they are level.
            own.append(
                tuple(
                    rates["boundary"] / rates[each] if rates[each] else 1 + 99 * bool(rates["boundary"])
                    for each in (best, "real_rows")
                )
            )
    for (kind, own), target in zip(found.items(), (3, 1.5), strict=True):
        over_best, over_real = np.array(own).T
        report(f"Median lead on {kind}", f"{np.median(over_best):.2f} times", np.median(over_best), at_least=target)
        report(f"Smallest lead on {kind}", f"{over_best.min():.2f} times", over_best.min(), at_least=1)
        report(f"Smallest lead over real_rows on {kind}", f"{over_real.min():.2f} times", over_real.min(), at_least=1)


def aft_speed(root: Path | None) -> None:
    subject, generator = trained(NETWORK, table_of("adult", root, "sex")), Generator.named("aft")()
    started = time.process_time()
    ledger = search(generator, subject, SEEDS, Budget(checks=100_000))
    rate = int(ledger.distinct()[1].sum()) / (time.process_time() - started)
    times = rate / AFT_PER_SECOND
    report("AFT on Adult", f"{rate:,.0f} IDIs per CPU second, {times:.0f} times its authors' code", times, at_least=100)


def retraining(root: Path | None) -> None:
    """The findings come from training rows, and equally many of each kind are added, with their twins."""
    recipe = Space(NETWORK.hyperparameters(), {"epochs": 5}).default_recipe
    for name in ("adult", "bank", "credit", "kdd", "oulad"):
        table, shares = table_of(name, root), []
        naturalness = Naturalness(table)
        for seed in "012":
            subject = trained(NETWORK, table, seed)
            ledgers = [
                search(Generator.named(each)(), subject, [seed], QueryBudget(queries=QUERIES), rows=table.train)
                for each in ("boundary", "eidig", "aequitas", "aft")
            ]
            idis, logits = (torch.cat([each.kept_idis()[part] for each in ledgers]) for part in (1, 2))
            is_natural = naturalness.distances(ordinary(table, idis.numpy())) <= naturalness.limit
            count, after = min(1000, is_natural.sum(), (~is_natural).sum()), []
            for kind in (np.zeros_like(is_natural), ~is_natural, is_natural):
                rows = np.random.default_rng(0).permutation(np.flatnonzero(kind))[:count]
                labels = (logits[rows].mean(dim=1) > 0).repeat_interleave(subject.space.groups).to(torch.int8)
                model = subject.retrained(subject.space.twins(idis[rows]).flatten(0, 1), labels, recipe, seed).model
                verdict = judge_discrimination(model, subject.space, model.as_inputs(table.test.inputs))
                after.append(100 * float(verdict.is_idi.double().mean()))
            shares.append(after)
        none, others, natural = np.mean(shares, axis=0)
        report(
            f"Real rows of {name} left discriminated",
            f"{none:.1f}% with no findings, {others:.1f}% with unnatural, {natural:.1f}% with natural",
        )


def main() -> None:
    root = arguments(__doc__).data
    use_one_core()
    aft_speed(root)
    leads(root)
    retraining(root)


if __name__ == "__main__":
    main()
