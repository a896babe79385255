"""Write the reference of an audit's results from the comments on their fields."""

from collections.abc import Iterator

from dlqa_core.auditing import proxies
from dlqa_core.metrics.group_fairness import group_gaps
from scripts.reference.markdown import code, comments_of, docstring, table
from sweeps import Audit, ImageAudit

_EXAMPLE = """\
import dlqa

result = dlqa.audit("loans.csv", label="repaid", positive="yes", sensitive="gender", model=pipeline, checks=100)
result.demographic_parity_ratio, result.group_gaps"""


def page() -> Iterator[str]:
    yield "# An audit's results"
    yield (
        "This page defines every field that an audit returns, and that `dlqa audit --json` prints. "
        "[Signing off a model](../tutorials/signing-off.md) explains the terms."
    )
    yield code("python", _EXAMPLE)
    yield "## Every audit"
    yield "A figure that was not measured is null. `passed` says whether every gate passed, and is null with no gate."
    yield _fields(Audit.__mro__[1])
    yield from ("## An audit of a table", _fields(Audit), docstring(Audit, skip=1))
    yield from ("### Gaps between groups", docstring(group_gaps, skip=1))
    yield from ("### Proxies", docstring(proxies))
    yield from ("## An audit of images", _fields(ImageAudit), docstring(ImageAudit, skip=1))


def _fields(kind: type) -> str:
    """Return a table of the class's own fields. One without a comment raises `KeyError`."""
    comments = comments_of(kind)
    return table(["Field", "Meaning"], [[f"`{name}`", comments[name]] for name in kind.__annotations__])
