from dlqa_core.attacks.base import Attack
from dlqa_core.contexts.base import Context
from dlqa_core.data.catalogue import CATALOGUE
from dlqa_core.data.image_catalogue import IMAGE_SETS
from dlqa_core.detectors.base import Detector
from dlqa_core.experiments.base import Experiment
from dlqa_core.generators.base import Generator
from dlqa_core.methods import Method
from dlqa_core.metrics.base import Metric
from dlqa_core.models.base import Architecture
from dlqa_core.mutators.base import Mutation
from dlqa_core.novelty.base import Novelty
from dlqa_core.outliers.base import Outliers
from dlqa_core.pairs.base import PairMaker
from dlqa_core.pools.base import Pool
from dlqa_core.prioritisers.base import Prioritiser
from dlqa_core.samplers.base import Sampler
from dlqa_core.selectors.base import Selector
from dlqa_core.strength.base import Strength
from sweeps.bundled import bundled_studies
from sweeps.commands.output import print_table, say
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
