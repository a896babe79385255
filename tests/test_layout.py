"""These are the rules of the layout that import-linter cannot hold."""

import ast
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ("dlqa", "dlqa_core", "sweeps", "analysis")


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_has_at_most_four_loose_modules(package):
    assert len(list((ROOT / package).glob("*.py"))) <= 4


def test_no_two_classes_share_a_name():
    nodes = (
        node
        for package in PACKAGES
        for path in (ROOT / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
    )
    names = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_no_module_imports_what_only_unix_has():
    unix_only = {"fcntl", "grp", "pty", "pwd", "resource", "termios"}
    for path in (path for package in PACKAGES for path in (ROOT / package).rglob("*.py")):
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not unix_only & {getattr(node, "module", None), *(each.name for each in node.names)}, path
