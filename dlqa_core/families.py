"""`FAMILIES` lists the base class of every family of methods."""

from dlqa_core.base.methods import Method
from dlqa_core.contexts.base import Context
from dlqa_core.experiments.base import Experiment
from dlqa_core.generators.attacks.base import Attack
from dlqa_core.generators.fairness.base import Generator
from dlqa_core.generators.image_pairs.base import PairGenerator
from dlqa_core.generators.mutators.base import Mutation
from dlqa_core.generators.outliers.base import Outliers
from dlqa_core.generators.pools.base import Pool
from dlqa_core.generators.samplers.base import Sampler
from dlqa_core.metrics.coverage.base import Metric
from dlqa_core.metrics.detectors.base import Detector
from dlqa_core.metrics.loss.base import LossMetric
from dlqa_core.metrics.novelty.base import Novelty
from dlqa_core.metrics.prioritisers.base import Prioritiser
from dlqa_core.metrics.selectors.base import Selector
from dlqa_core.models.base import Architecture
from dlqa_core.models.mitigations.base import Mitigation

FAMILIES: tuple[type[Method], ...] = (
    Architecture,
    Mitigation,
    Context,
    Experiment,
    Generator,
    PairGenerator,
    Attack,
    Metric,
    LossMetric,
    Selector,
    Pool,
    Prioritiser,
    Detector,
    Outliers,
    Mutation,
    Novelty,
    Sampler,
)
