"""Measure how valid, realistic and revealing the tests drawn from a learnt manifold are."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dlqa_core.base.devices import clock
from dlqa_core.base.errors import InputError, Undefined, at, require
from dlqa_core.base.rowwise import fingerprints, first_of_each
from dlqa_core.base.user_code import Reference
from dlqa_core.data.images import Images
from dlqa_core.experiments import image_examples
from dlqa_core.experiments.base import FailureExperiment, MethodChoices
from dlqa_core.experiments.outcome import SECONDS, Measure, Outcome, Row
from dlqa_core.generators.samplers.base import Sampled, Sampler
from dlqa_core.harness.auxiliary_images import FileSource
from dlqa_core.harness.judge import is_wrong
from dlqa_core.harness.prerequisites import Prerequisite
from dlqa_core.harness.subject import Subject
from dlqa_core.manifold.features import frechet_distance, own_features
from dlqa_core.manifold.verdicts import INVALID, PanelModel, ValidityVerdicts, VerdictFile, ids_of, verdicts_on
from dlqa_core.models.base import Size
from dlqa_core.models.fitting import as_floats
from dlqa_core.models.for_images import require_image_models

_MEASURES = [
    Measure("tests", "count", None, "tests"),
    Measure("validity", "share", "higher", "validity"),
    Measure("label_accuracy", "share", "higher", "label accuracy"),
    Measure("corrected_accuracy", "share", None, "accuracy on corrected tests"),
    Measure("mismatches", "count", None, "raw mismatches"),
    Measure("false_positive_ratio", "share", "lower", "false-positive ratio"),
    Measure("fid", "distance", "lower", "FID"),
    Measure("reconstruction_fid", "distance", "lower", "reconstruction FID"),
    SECONDS,
]
_MOST_TESTS, _FID_REFERENCES, _MOST_VALUES_STORED = 100_000, 10_000, 1 << 24


@dataclass(frozen=True, kw_only=True)
class Generation(FailureExperiment):
    """Manifold testing makes tests with a VAE, and counts only the failures that a verdict on the image confirms.

    A verdict is an image's class, or `invalid`. The measures are these:

    - `validity` is the share of the tests that are valid, and `label_accuracy` the share of those with the right label.
    - `failures` and `corrected_accuracy` judge the model on the valid tests, against their verdicts. That is
      Byun's scenario 1.
    - `mismatches` counts disagreements with the raw labels, and `false_positive_ratio` is the share of those that are
      invalid or wrongly labelled. That is scenario 2.
    - `fid` is the Frechet distance of the tests from up to 10,000 training images, and `reconstruction_fid` that of as
      many test images once encoded and decoded. Only equal extractors and numbers of tests compare, so a short suite
      has none.
    """

    name = "manifold"
    paper = "Byun 2022"
    method_choices = {  # noqa: RUF012
        "images": MethodChoices((Sampler,), (), ("random", "conditional", "unconditional", "in_the_loop"), ())
    }
    headline = ("failures", "validity", "label_accuracy", "false_positive_ratio")

    # How many tests to make.
    tests: int = 1000
    # The classifiers that give the verdicts. An image is valid if all agree.
    panel: tuple[str, ...] = ("lenet5", "lenet1", "dense")
    # The epochs of their training.
    panel_epochs: int = 10
    # A table of the user's own verdicts, which come before the panel's.
    verdicts: FileSource | None = None
    # A function from images to their features for FID; by default the last hidden layer of the panel's first.
    features: Reference | None = None

    def __post_init__(self) -> None:
        require(2 <= self.tests <= _MOST_TESTS, "tests", f"from 2 to {_MOST_TESTS:,}", self.tests)
        require(1 <= self.panel_epochs <= 10_000, "panel_epochs", "from 1 to 10,000", self.panel_epochs)
        with at("panel"):
            require_image_models(self.panel)
            if len(set(self.panel)) < 2:
                raise InputError("A panel needs at least two different models, or every image would be valid.")

    def _panel(self) -> list[PanelModel]:
        return [PanelModel(architecture=name, epochs=self.panel_epochs) for name in self.panel]

    def _file(self) -> VerdictFile | None:
        return VerdictFile(source=self.verdicts) if self.verdicts else None

    def prerequisites(self, data: Images) -> list[Prerequisite]:
        return [*self._panel(), *filter(None, [self._file()])]

    def cell_prerequisites(
        self, data: Images, generator: Sampler, metric: None, seeds: Iterable[str]
    ) -> list[Prerequisite]:
        return [
            Sampled(sampler=generator, count=self.tests, seed=each) for each in seeds if not generator.asks_the_model
        ]

    def measures(self, generator: Sampler, metric: None) -> list[Measure]:
        title = "confirmed failures" if self.verdicts else "model-labelled failures"
        return [Measure("failures", "count", "higher", title, ranked=True), *_MEASURES]

    def is_random(self, data: Images, generator: Sampler, metric: None) -> bool:
        """Run once if the user gives verdicts: only the first run's tests are stored, so only those can have any."""
        return self.verdicts is None

    def run(self, subject: Subject[Images], generator: Sampler, metric: None, seeds: dict[int, str]) -> Outcome:
        ((run, seed),), started = seeds.items(), clock(subject.model.device)
        sampled = Sampled(sampler=generator, count=self.tests, seed=seed)
        made = sampled.build(subject) if generator.asks_the_model else subject.shared(sampled)
        images, labels = made["images"], made["labels"]
        if not len(images):
            rows = [
                Row(run, each.name, 0 if each.unit == "count" else None, "no test was found")
                for each in self.measures(generator, None)
            ]
            return Outcome(rows)
        verdicts, scores = verdicts_on(subject, images, self._panel(), self._file()), subject.model.scores(images)
        if not scores.isfinite().all():
            raise Undefined("the model's outputs are not finite on some tests")
        shortfall = (
            f"{self.tests - len(images):,} short when the attempts ran out" if len(images) < self.tests else None
        )
        rows = [Row(run, "tests", len(images), shortfall), *judged_rows(scores, labels, verdicts, run)]
        rows += [
            *self._fid_rows(subject, generator, images, run),
            Row(run, SECONDS.name, clock(subject.model.device) - started),
        ]
        most = {"all": len(images), "sample": image_examples.how_many(subject.data, run), "none": 0}[self.findings]
        samples = {
            "generated": [] if run else _records(subject.data, images, labels, scores, verdicts),
            image_examples.FINDINGS: _failures(subject.data, run, images, scores, verdicts, most),
        }
        return Outcome(rows, samples)

    def findings_bytes(self, data: Images, generator: Sampler) -> float:
        return self.tests * data.test.inputs[0].size

    def _fid_rows(self, subject: Subject[Images], sampler: Sampler, images: Tensor, run: int) -> Iterator[Row]:
        """Yield the FID from the training images of the tests, and of the VAE's reconstructions of test images."""

        def features(images: Tensor) -> Tensor:
            if self.features:
                return own_features(self.features, images)
            return self._panel()[0].model(subject).trace(images).layers[-1]

        model, autoencoder, test = subject.model, sampler.manifold.autoencoder(subject), subject.data.test
        labels = torch.tensor(test.labels[: self.tests], device=model.device).long()
        rebuilt = autoencoder.decode(autoencoder.encode(model.stored(test.inputs[: self.tests]), labels)[0], labels)
        training = subject.data.train.inputs[:_FID_REFERENCES]
        extractor = self.features.attribute if self.features else f"the last hidden layer of {self.panel[0]}"
        for name, own in (("fid", images), ("reconstruction_fid", rebuilt)):
            try:
                if len(own) < self.tests:
                    raise Undefined("there are too few images, which would raise it")
                key = ("features", self.features, self._panel()[0])
                real = subject.remember(key, lambda: features(model.stored(training)))
                yield Row(run, name, frechet_distance(real, features(own)), f"by {extractor}")
            except Undefined as cause:
                yield Row(run, name, None, str(cause))

    def runs_per_batch(self, data: Images) -> int:
        return 1

    def seconds(self, data: Images, size: Size, generator: Sampler, metric: None, runs: int) -> float:
        judging = (5 * self.tests + min(len(data.train), _FID_REFERENCES) / 4) * size.forward_seconds
        sampling = self.tests * generator.seconds_per_test() if generator.asks_the_model else 0
        return runs * (0.02 + judging + sampling)


def judged_rows(scores: Tensor, labels: Tensor, verdicts: ValidityVerdicts, run: int) -> Iterator[Row]:
    """Yield the measures that compare the predictions and the intended labels with the verdicts."""
    own, valid, note = verdicts.by_user, verdicts.is_valid, "model-labelled"
    if own is not None:
        note = f"{own:,} by the user's verdicts, {len(labels) - own:,} {note}"
    is_mismatch, is_right = scores.argmax(dim=1) != labels, verdicts.classes == labels
    is_failure = is_wrong(scores[valid], verdicts.classes[valid])
    yield from (Row(run, "failures", int(is_failure.sum()), note), Row(run, "mismatches", int(is_mismatch.sum())))
    for name, cases, cause in (
        ("validity", valid, ""),
        ("label_accuracy", is_right[valid], "no test is valid"),
        ("corrected_accuracy", ~is_failure, "no test is valid"),
        ("false_positive_ratio", ~is_right[is_mismatch], "there is no mismatch"),
    ):
        yield Row(run, name, cases.double().mean().item(), note) if len(cases) else Row(run, name, None, cause)


def _failures(
    data: Images, run: int, images: Tensor, scores: Tensor, verdicts: ValidityVerdicts, most: int
) -> list[dict[str, Any]]:
    """Return a record of each of the first `most` distinct failures. Each has no seed, and its place as its `query`."""
    places = (verdicts.is_valid & is_wrong(scores, verdicts.classes.clamp(min=0))).nonzero().squeeze(1)
    places = places[first_of_each(fingerprints(images[places]))[:most]]
    columns = (each.tolist() for each in (places + 1, verdicts.classes[places], scores[places].argmax(dim=1)))
    return [
        {
            "run": run,
            "query": query,
            "source": "",
            "expected": image_examples.class_name(data, verdict),
            "prediction": image_examples.class_name(data, predicted),
            "group": "",
            "shape": list(data.input_shape),
            "seed": None,
            "image": image,
        }
        for image, query, verdict, predicted in zip(
            as_floats(images[places]).flatten(1).cpu().numpy(), *columns, strict=True
        )
    ]


def _records(
    data: Images, images: Tensor, labels: Tensor, scores: Tensor, verdicts: ValidityVerdicts
) -> list[dict[str, Any]]:
    """Return a record of each test to store. Where there is no room for all, the mismatches come first."""
    predicted, most = scores.argmax(dim=1), max(1, _MOST_VALUES_STORED // images[0].numel())
    kept = (predicted == labels).byte().argsort(stable=True)[:most].sort().values
    images, columns = images[kept], (each[kept].tolist() for each in (labels, predicted, verdicts.classes))
    return [
        {
            "run": 0,
            "test": test,
            "label": image_examples.class_name(data, label),
            "prediction": image_examples.class_name(data, predicted),
            "verdict": image_examples.class_name(data, verdict) if verdict >= 0 else INVALID,
            "shape": list(data.input_shape),
            "image": image,
        }
        for test, image, label, predicted, verdict in zip(
            ids_of(images), images.flatten(1).cpu().numpy(), *columns, strict=True
        )
    ]
