"""List the generated pages of the manual."""

from pathlib import Path

from scripts.reference import audit_results, commands, datasets, methods, python, study_file

FOLDER = Path(__file__).parents[2] / "docs" / "reference"
_NOTICE = "<!-- `make docs` writes this page from the docstrings and comments in the code. Edit those. -->"


def pages() -> dict[str, str]:
    """Return the text of each page by its file's name."""
    blocks = {
        "audit-results.md": audit_results.page(),
        "commands.md": commands.page(),
        "datasets.md": datasets.page(),
        "experiments.md": methods.experiments_page(),
        "methods.md": methods.methods_page(),
        "python.md": python.page(),
        "study-file.md": study_file.page(),
    }
    return {name: "\n\n".join(filter(None, [_NOTICE, *own])) + "\n" for name, own in blocks.items()}
