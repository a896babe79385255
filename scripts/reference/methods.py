"""Write the references of the methods and the experiments from their classes."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from dlqa_core.experiments.base import Experiment
from dlqa_core.families import FAMILIES
from dlqa_core.manifold.vae import Vae
from dlqa_core.models import augmentation, early_stopping, schedules
from dlqa_core.models.base import Architecture
from dlqa_core.models.space import Space
from dlqa_core.models.trades import Trades
from scripts.reference.markdown import as_yaml, code, docstring, keys, names, table

# By family: its title, and what it is for.
_FAMILIES = {
    "model": ("Models", "A study's `models` are trained under every context. See [Models](../guides/models.md)."),
    "mitigation": (
        "Mitigations",
        "A model's `mitigation` aims to make it fairer. See [their guide](../guides/mitigations.md).",
    ),
    "context": ("Contexts", "A study's `contexts` change how models are trained. They never change the test split."),
    "generator": (
        "Fairness generators",
        "These search a table for discrimination. See [their guide](../guides/fairness.md).",
    ),
    "pair generator": ("Generators of image pairs", "These search images for discrimination."),
    "attack": (
        "Attacks",
        "These change images slightly so that the model fails. See [their guide](../guides/robustness.md).",
    ),
    "metric": (
        "Adequacy metrics",
        "Each defines targets that inputs can hit, and its adequacy is the share that they do hit. A neuron is a "
        "hidden dense unit, or a channel's spatial mean, after its activation. Its range comes from the model's own "
        "training rows.",
    ),
    "strength": ("Loss metrics", "These say how strong an attack's test is."),
    "selector": (
        "Selectors",
        "These pick the failures to retrain on. Any prioritiser can serve too, and scores a pair by its first member.",
    ),
    "pool": ("Pools", "These supply the inputs that are ordered or selected."),
    "prioritiser": (
        "Prioritisers",
        "These order inputs so that likely failures come first. A higher score comes earlier, and a tie goes to the "
        "lower index. A method that gives only an order scores minus the position. None can see the test labels. "
        "`deepgini`, `entropy`, `dropout`, DeepLogic's tau and the detectors' 1 - p are summed from logarithms, since "
        "the top probability rounds to 1 once logits lie 40 apart. A score is exact down to 1e-250, and a smaller one "
        "stands only for its place in the order.",
    ),
    "detector": ("Detectors", "These score how unfamiliar an input is, and a higher score is always more unfamiliar."),
    "outlier set": ("Outlier sets", "These are the inputs that a detector should flag."),
    "mutator": ("Mutators", "These change an image for a fuzzer. Areas that a change leaves empty are black."),
    "novelty measure": ("Novelty measures", "These guide a fuzzer in place of an adequacy metric."),
    "sampler": ("Samplers", "These make labelled test images from a VAE. See [their guide](../guides/manifold.md)."),
}


def methods_page() -> Iterator[str]:
    yield "# Methods"
    yield (
        "This page lists every built-in method, with its source, its parameters and any way in which it departs from "
        "that source. A study names a method, and may give parameters:"
    )
    yield code(
        "yaml", "experiments:\n  - {kind: fairness, generators: [adf], metrics: [nc, {name: dsa, buckets: 500}]}"
    )
    yield "A method is skipped, with the reason, for a model that lacks what it needs."
    for family in (each for each in FAMILIES if each is not Experiment):
        title, purpose = _FAMILIES[family.family]
        yield from (f"## {title}", purpose)
        if common := [field.name for field in dataclasses.fields(family)]:
            yield from ("All of them take these keys:", keys(family))
        spaces: dict[str, str] = {}
        for name, method in family.available().items():
            yield from _entry(f"### {name}", method, common)
            if issubclass(method, Architecture):
                space = _hyperparameters(method())
                first = spaces.setdefault(space, name)
                yield space if first == name else f"Its hyperparameters are those of `{first}`."
    yield "## Options that several methods share"
    for name, options in (("vae", Vae), ("trades", Trades)):
        yield from (f"### {name}", docstring(options), keys(options))
    yield "## Optional hyperparameters for images"
    for name, module in (("augmentation", augmentation), ("schedule", schedules), ("patience", early_stopping)):
        yield from (f"### {name}", docstring(module))


def _entry(heading: str, method: Any, without: list[str]) -> Iterator[str]:
    facts = [f"Source: {method.paper}." if method.paper else ""]
    facts.append(f"It needs {', '.join(sorted(needs))}." if (needs := method.needs - {"classes"}) else "")
    yield from (heading, docstring(method), " ".join(filter(None, facts)), keys(method, without))


def _hyperparameters(model: Architecture[Any]) -> str:
    named = {
        f"`space: {name}`": Space(model.hyperparameters(), space).written()
        for name, space in model.named_spaces().items()
        if space
    }
    rows = [
        [
            f"`{each.name}`",
            f"`{as_yaml(each.default)}`",
            "Only if given" if each.is_optional else f"`{as_yaml(each.space.written())}`",
            *(f"`{as_yaml(space[each.name])}`" for space in named.values()),
        ]
        for each in model.hyperparameters()
    ]
    return table(["Hyperparameter", "Default", "Default space", *named], rows)


def experiments_page() -> Iterator[str]:
    yield "# Experiments"
    yield (
        "An experiment says how a generator and a metric meet a model, and what is measured. This page lists each "
        "`kind` with its keys and measures. They stand beside [the keys of all experiments](study-file.md#experiments):"
    )
    yield code("yaml", "experiments:\n  - {kind: robustness, generators: [pgd], epsilon: 0.1, inputs: 200}")
    yield (
        "Every cell also has `seconds`: the time of its batch, divided among the runs. It is the only measure that "
        "differs between two runs of a study on the same hardware. With a `detector`, `familiar_failures` and "
        "`familiar_share` count the failures on inputs that are like the training data."
    )
    for name, kind in Experiment.available().items():
        yield from _entry(f"## {name}", kind, [])
        rows = [
            [
                modality.capitalize(),
                _choice(choices.generators, choices.default_generators),
                _choice(choices.metrics, choices.default_metrics),
            ]
            for modality, choices in kind.method_choices.items()
        ]
        yield table(["On", f"`{kind.generators_key}`", "`metrics`"], rows)


def _choice(families: tuple[Any, ...], defaults: tuple[str, ...]) -> str:
    titles = [_FAMILIES[each.family][0] for each in families]
    links = [f"[{title}](methods.md#{title.lower().replace(' ', '-')})" for title in titles]
    return f"{', '.join(links)}. By default {names(defaults)}." if links else "None"
