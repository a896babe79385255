"""Write the reference of the known datasets and the bundled studies from their catalogues."""

from collections.abc import Iterator

from dlqa_core.data import catalogue, image_catalogue
from scripts.reference.markdown import code, docstring, names, table
from sweeps.studyfile.bundled import bundled_studies


def page() -> Iterator[str]:
    yield "# Datasets and bundled studies"
    yield (
        "This page lists the datasets that a study can name, and the studies that come with dlqa. "
        "[Your data](../guides/data.md) says where the files go. This study uses a table and a set of images:"
    )
    yield code("yaml", "datasets: [arrests, digits]\nexperiments: [prioritisation]")
    yield "## Tables"
    yield docstring(catalogue, skip=1)
    tables = [
        [
            f"`{each.name}`",
            each.summary,
            names(group.name for group in each.roles.sensitive),
            "{:g} to {:g}".format(*each.roles.label_bias_range),
            f"{each.credit}. Licence: {each.licence}.",
        ]
        for each in catalogue.CATALOGUE.values()
    ]
    yield table(["Name", "What it holds", "Sensitive columns", "Rates of label bias", "Credit"], tables)
    yield "## Images"
    yield docstring(image_catalogue, skip=1)
    images = [
        [f"`{each.name}`", each.summary, each.epsilon, f"{each.credit}. Licence: {each.licence}."]
        for each in image_catalogue.IMAGE_SETS.values()
    ]
    yield table(["Name", "What it holds", "Default epsilon", "Credit"], images)
    yield "## Bundled studies"
    yield "`dlqa run NAME` runs one, and `dlqa init NAME` copies it for you to edit."
    studies = [[f"`{name}`", path.read_text().splitlines()[0].lstrip("# ")] for name, path in bundled_studies().items()]
    yield table(["Name", "What it is"], studies)
