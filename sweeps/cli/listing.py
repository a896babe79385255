from dlqa_core.base.methods import Method
from dlqa_core.contexts.base import Context
from dlqa_core.data.catalogue import CATALOGUE
from dlqa_core.data.image_catalogue import IMAGE_SETS
from dlqa_core.experiments.base import Experiment
from dlqa_core.generators.attacks.base import Attack
from dlqa_core.generators.fairness.base import Generator
from dlqa_core.generators.image_pairs.base import PairMaker
from dlqa_core.generators.mutators.base import Mutation
from dlqa_core.generators.outliers.base import Outliers
from dlqa_core.generators.pools.base import Pool
from dlqa_core.generators.samplers.base import Sampler
from dlqa_core.metrics.coverage.base import Metric
from dlqa_core.metrics.detectors.base import Detector
from dlqa_core.metrics.loss.base import Strength
from dlqa_core.metrics.novelty.base import Novelty
from dlqa_core.metrics.prioritisers.base import Prioritiser
from dlqa_core.metrics.selectors.base import Selector
from dlqa_core.models.base import Architecture
from sweeps.cli.output import print_table, say
from sweeps.studyfile.bundled import bundled_studies
from sweeps.studyfile.values import written

FAMILIES: tuple[type[Method], ...] = (
    Architecture,
    Context,
    Experiment,
    Generator,
    PairMaker,
    Attack,
    Metric,
    Strength,
    Selector,
    Pool,
    Prioritiser,
    Detector,
    Outliers,
    Mutation,
    Novelty,
    Sampler,
)


def list_command() -> None:
    datasets = [
        (
            each.name,
            each.roles.label.name,
            ", ".join(group.name for group in each.roles.sensitive),
            each.credit,
            each.licence,
        )
        for each in CATALOGUE.values()
    ]
    print_table(["dataset", "label", "sensitive", "credit", "licence"], datasets, text_columns=range(5))
    say()
    images = [
        (each.name, each.epsilon, each.sensitive or "", each.credit, each.licence) for each in IMAGE_SETS.values()
    ]
    print_table(["images", "epsilon", "sensitive", "credit", "licence"], images, text_columns=range(5))
    for family in FAMILIES:
        methods = [
            (name, (method.__doc__ or "").splitlines()[0], written(method().parameters()), method.paper)
            for name, method in family.available().items()
        ]
        methods += [(name, f"Installed, from {where}", "", "") for name, where in family.installed().items()]
        say()
        print_table([family.family, "what it is", "parameters", "paper"], methods, text_columns=range(4))
    say()
    studies = [(name, path.read_text().splitlines()[0].lstrip("# ")) for name, path in bundled_studies().items()]
    print_table(["bundled study", "what it is"], studies, text_columns=range(2))
