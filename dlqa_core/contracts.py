"""Check the contracts that every generator, metric, context and mitigation must keep, built in or the user's."""

import functools
import json
import pickle
from collections.abc import Callable, Iterator

import numpy as np
import torch

from dlqa_core.base.errors import InputError
from dlqa_core.base.identity import random_stream
from dlqa_core.base.methods import Method
from dlqa_core.base.user_code import blaming
from dlqa_core.contexts.base import Context
from dlqa_core.data.loading import load_dataset
from dlqa_core.experiments.training import ModelConfig
from dlqa_core.generators.fairness.base import Generator
from dlqa_core.generators.fairness.budget import Budget, QueryBudget
from dlqa_core.generators.fairness.guidance import Guide
from dlqa_core.generators.fairness.ledger import Ledger
from dlqa_core.generators.fairness.search import search
from dlqa_core.harness.model_under_test import ModelUnderTest
from dlqa_core.harness.subject import Subject
from dlqa_core.metrics.coverage.base import Metric
from dlqa_core.metrics.coverage.criteria import NO_TARGET, CellIndex, CellMask
from dlqa_core.metrics.coverage.nc import NeuronCoverage
from dlqa_core.models.base import TrainingSpec
from dlqa_core.models.mitigations.base import Mitigation
from dlqa_core.models.mitigations.mitigated import Mitigated
from dlqa_core.models.mlp import Mlp
from dlqa_core.models.space import Space
from dlqa_core.models.weights import read_weights, weights_file

# Each promise, and whether it was kept.
ContractResults = Iterator[tuple[str, bool]]


def check_method(method: Method) -> None:
    """Raise `AssertionError`, naming every contract that the method breaks. Call it from a test of your own."""
    if broken := [promise for promise, kept in contract_results(method) if not kept]:
        raise AssertionError(f"{type(method).__name__} breaks these contracts: {'; '.join(broken)}")


def contract_results(method: Method) -> ContractResults:
    """Try the method on a small table, and yield each contract's description with whether the method kept it."""
    method.check(_subject().data)  # the contracts are tried on a table
    checks: dict[type, Callable[..., ContractResults]] = {
        Generator: _of_generator,
        Metric: _of_metric,
        Context: _of_context,
        Mitigation: _of_mitigation,
    }
    check = next((each for family, each in checks.items() if isinstance(method, family)), None)
    if check is None:
        raise InputError(
            f"There are contracts for a Generator, Metric, Context or Mitigation, but not for {type(method).__name__}."
        )
    try:
        with blaming("it"):
            yield from check(method)
    except InputError as error:
        yield f"runs without an error ({error})", False


@functools.cache
def _subject() -> Subject:
    """Return a network trained on `arrests` with biased labels, so that there is much to find."""
    table, architecture, cpu = load_dataset("arrests", max_rows=2000), Mlp(hidden=(16, 8)), torch.device("cpu")
    rates = dict(zip(table.group_names, (0.4, 0.5, 0.6, 0.7), strict=True))
    data = Context.named("label_bias")().training_data(table, rates, random_stream("contracts"))
    recipe = Space(architecture.hyperparameters(), {"epochs": 10, "learning_rate": 0.01}).default_recipe
    network = architecture.train(table, [TrainingSpec(recipe, data, "contracts")], cpu)[0]
    return Subject(ModelUnderTest(network, table.input_shape, cpu), table, data)


def _of_generator(generator: Generator) -> ContractResults:
    subject = _subject()

    def results(seeds: list[str], budget: Budget, proposals: int = 1) -> tuple[Ledger, list[tuple[int, ...]]]:
        guide = Guide(subject.model, NeuronCoverage().fit(subject), len(seeds), proposals, minimise=False)
        ledger = search(generator, subject, seeds, budget, guide)
        coverage = (guide.adequacy() * 1e6).long()
        return ledger, list(
            zip(*(each.tolist() for each in (*ledger.distinct(), ledger.queries, coverage)), strict=True)
        )

    for proposals, how in ((1, "unguided"), (4, "guided")):
        budget = Budget(checks=410)
        ledger, together = results(["a", "b", "c"], budget, proposals)
        yield f"{how}, it spends exactly its budget", ledger.checks.tolist() == [410] * 3
        yield f"{how}, it proposes only legal inputs", not ledger.illegal.any()
        yield f"{how}, the same seeds give the same results", results(["a", "b", "c"], budget, proposals)[1] == together
        yield (
            f"{how}, a run does not depend on the others in its batch",
            results(["c"], budget, proposals)[1] == together[2:],
        )
    ledger, _ = results(["a", "b"], Budget(seeds=20, local_steps=5))
    yield "it works within the original papers' budget", bool((ledger.checks >= 20).all()) and not ledger.illegal.any()
    ledger, _ = results(["a", "b"], QueryBudget(queries=8000))
    yield (
        "it spends nearly all of a budget of queries, and no more",
        all(7800 <= each <= 8000 for each in ledger.queries.tolist()),
    )


def _of_metric(metric: Metric) -> ContractResults:
    subject = _subject()
    uniform = torch.from_numpy(random_stream("contracts").random((128, len(subject.data.columns))))
    inputs = subject.space.at(uniform)

    def adequacy(batch_size: int) -> list[float]:
        criterion = metric.checked(metric.fit(subject))
        if criterion is None:
            return [0.0]
        guide = Guide(subject.model, criterion, 2, 1, minimise=False)
        for batch in inputs.split(batch_size):
            guide.choose(batch.unsqueeze(1), torch.zeros(len(batch), dtype=torch.long))
        return guide.adequacy().tolist()

    if isinstance(criterion := metric.checked(metric.fit(subject)), CellMask | CellIndex):
        hits = criterion.hits(subject.model.trace(inputs))
        if isinstance(criterion, CellMask):
            is_legal = hits.dtype == torch.bool and hits.shape == (len(inputs), criterion.cells)
        else:
            is_legal = hits.ndim == 2 and bool(((hits >= NO_TARGET) & (hits < criterion.cells)).all())
        yield "it hits only cells that it has", is_legal
    whole = adequacy(64)
    yield "its adequacy is in range", 0 <= whole[0] <= (1 if metric.unit == "share" else np.inf)
    yield "fitting it again gives the same coverage", adequacy(64) == whole
    yield "batches of 1 and of 64 give the same coverage", adequacy(1) == whole


def _of_mitigation(mitigation: Mitigation) -> ContractResults:
    subject, cpu = _subject(), torch.device("cpu")
    table, architecture = subject.data, Mitigated(architecture=Mlp(hidden=(8,)), mitigation=mitigation)
    recipe = Space(architecture.hyperparameters(), {"epochs": 3, "learning_rate": 0.01}).default_recipe
    before, inputs = pickle.dumps(subject.training), subject.model.as_inputs(table.test.inputs)
    first, second = (architecture.train(table, [TrainingSpec(recipe, subject.training, "a")], cpu)[0] for _ in range(2))
    loaded = architecture.build(table, recipe).load_weights(read_weights(weights_file(first.weights())))
    with torch.no_grad():
        logits, again, stored, alone = (
            each.eval()(rows)
            for each, rows in ((first, inputs), (second, inputs), (loaded, inputs), (first, inputs[5:9]))
        )
    yield "it gives one finite logit for each row", logits.shape == (len(inputs),) and bool(logits.isfinite().all())
    yield "the same seed gives the same model", torch.equal(again, logits)
    yield "the stored model is the trained one", torch.allclose(stored, logits, atol=1e-4)
    yield "a row's logit does not depend on the others", torch.allclose(alone, logits[5:9], atol=1e-4)
    yield "it leaves the training rows as they were", pickle.dumps(subject.training) == before


def _of_context(context: Context) -> ContractResults:
    table, space = _subject().data, Space(Mlp().hyperparameters(), {})
    before = pickle.dumps((table.train, table.test))
    settings, again = (context.settings(3, table, space, random_stream("contracts")) for _ in range(2))
    yield "it gives as many settings as asked, and the same for the same seed", len(settings) == 3 and settings == again
    accepted = [context.checked(json.loads(json.dumps(each)), table, space) for each in settings]
    yield "a study file can list its settings", accepted == settings
    recipe = space.default_recipe | space.checked(context.recipe_changes(settings[0]))
    first, second = (ModelConfig(context, settings[0], recipe, "contracts").data(table) for _ in range(2))
    is_same = np.array_equal(first.inputs, second.inputs) and np.array_equal(first.labels, second.labels)
    yield "the same seed gives the same training rows", is_same
    yield "it leaves the table as it was", pickle.dumps((table.train, table.test)) == before
