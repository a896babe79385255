"""Compiling LaTeX in tests."""

import subprocess


def compiled(path):
    """The log, after checking that nothing failed or stood out of its column."""
    command = ["pdflatex", "-halt-on-error", path.name]
    result = subprocess.run(command, cwd=path.parent, capture_output=True, text=True, errors="replace", input="")
    assert result.returncode == 0, result.stdout[-1000:]
    assert [line for line in result.stdout.splitlines() if "Overfull" in line] == []
    return result.stdout.replace("\n", "")
