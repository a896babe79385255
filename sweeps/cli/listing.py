"""`dlqa list` prints the datasets, methods and bundled studies."""

from dlqa_core.data.catalogue import CATALOGUE
from dlqa_core.data.image_catalogue import IMAGE_SETS
from dlqa_core.families import FAMILIES
from sweeps.cli.output import print_table, say
from sweeps.studyfile.bundled import bundled_studies
from sweeps.studyfile.values import written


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
