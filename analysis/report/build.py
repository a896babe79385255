"""Put the sections together as the files of a report."""

import base64
import importlib
import itertools
import pkgutil
import re
from collections.abc import Iterable
from typing import Any

import jinja2

from analysis.report import figures, formats, sections
from analysis.report.content import (
    Answer,
    Block,
    CodeBlock,
    FactsBlock,
    FigureBlock,
    ListBlock,
    Section,
    TableBlock,
    VerdictBanner,
)
from analysis.report.data import ReportData

PAGE = "report.html"
_MOST_ROWS_SHOWN = 200
_LONGEST_FILE_NAME = 100


def build_report(report_data: ReportData) -> dict[str, bytes]:
    """Return the report's files by relative path: the page, which needs no other file, and its figures and tables."""
    modules = [
        importlib.import_module(each.name) for each in pkgutil.iter_modules(sections.__path__, f"{sections.__name__}.")
    ]
    ordered = sorted(modules, key=lambda module: module.ORDER)
    return render(report_data.name, (section for module in ordered for section in module.sections(report_data)))


def render(
    name: str, content: Iterable[Section], *, exports: bool = True, verdict: VerdictBanner | None = None
) -> dict[str, bytes]:
    """Render sections as a page, and return its files by relative path. Without `exports`, the page is the only one.

    The page opens with the `verdict` or, if there is none, with the findings of all its sections.
    """
    renderer = _Renderer(exports)
    with figures.style():
        # Each section is rendered as it is made, so that its figures can be freed.
        shown = [renderer.section(section) for section in content]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("analysis.report", "."), autoescape=True, trim_blocks=True
    )
    page = templates.get_template("page.html").render(name=name, sections=shown, verdict=verdict)
    return {PAGE: page.encode(), **renderer.contents}


class _Renderer:
    """The renderer turns content into what the template shows, and keeps the files that go with it."""

    def __init__(self, exports: bool) -> None:
        self._exports = exports
        self.contents: dict[str, bytes] = {}

    def section(self, section: Section) -> dict[str, Any]:
        other = section.with_unusable
        return {
            "title": section.title,
            "method": section.method,
            "is_warning": section.is_warning,
            "leads": section.leads and not section.is_warning and bool(section.answer.findings or other),
            "answer": self._answer(section.answer, section.name, ""),
            "with_unusable": other and self._answer(other, section.name, "all-models"),
            "other_findings": [each for each in other.findings if each not in section.answer.findings] if other else [],
        }

    def _answer(self, answer: Answer, prefix: str, suffix: str) -> dict[str, Any]:
        return {"findings": answer.findings, "blocks": [self._block(block, prefix, suffix) for block in answer.blocks]}

    def _block(self, block: Block, prefix: str, suffix: str) -> dict[str, Any]:
        if isinstance(block, str):
            return {"type": "paragraph", "text": block}
        if isinstance(block, CodeBlock):
            return {"type": "code", "text": block.text}
        if isinstance(block, ListBlock):
            return {"type": "list", "sentences": block.items}
        if isinstance(block, FactsBlock):
            return {"type": "facts", "facts": block.facts}
        name = f"{prefix}-{block.name}-{suffix}"
        return self._figure(block, name) if isinstance(block, FigureBlock) else self._table(block, name)

    def _figure(self, block: FigureBlock, name: str) -> dict[str, Any]:
        svg, pdf = figures.rendered(block.figure, with_pdf=self._exports)
        links = self._keep("figures", name, {"pdf": pdf})
        return {"type": "figure", "caption": block.caption, "svg": base64.b64encode(svg).decode(), "links": links}

    def _table(self, table: TableBlock, name: str) -> dict[str, Any]:
        frame = formats.without_blank_names(table.frame)
        files = {"csv": formats.to_csv(frame), "tex": formats.to_latex(table, frame)} if self._exports else {}
        return {
            "type": "table",
            "caption": table.caption,
            "folded": table.folded,
            "columns": [
                {"name": str(name), "title": str(name).replace("_", " "), "is_number": formats.is_number(frame[name])}
                for name in frame
            ],
            "rows": formats.as_text(frame.head(_MOST_ROWS_SHOWN)),
            "row_count": len(frame),
            "marked": table.marked,
            "links": self._keep("tables", name, files),
        }

    def _keep(self, folder: str, name: str, by_ending: dict[str, bytes]) -> dict[str, str]:
        """Keep the files of one figure or table under a name that is still free, and return their paths by ending."""
        if not self._exports:
            return {}
        stem = f"report/{folder}/{re.sub(r'[^a-z0-9_]+', '-', name.lower())[:_LONGEST_FILE_NAME].strip('-')}"
        stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        stem = next(each for each in stems if f"{each}.{next(iter(by_ending))}" not in self.contents)
        self.contents |= {f"{stem}.{ending}": content for ending, content in by_ending.items()}
        return {ending: f"{stem}.{ending}" for ending in by_ending}
