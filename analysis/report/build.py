"""Put the sections together as the files of a report."""

import base64
import importlib
import itertools
import pkgutil
import re
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Any, NamedTuple

import jinja2
from matplotlib.figure import Figure

from analysis.report import formats, sections
from analysis.report.content import (
    Answer,
    Block,
    CodeBlock,
    FactsBlock,
    FigureBlock,
    Lead,
    ListBlock,
    Section,
    TableBlock,
    VerdictBanner,
)
from analysis.report.data import ReportData
from analysis.report.forking import map_in_forks
from analysis.report.latex import to_latex
from analysis.report.phrases import spelt_out
from analysis.report.style import rendered, style

PAGE = "report.html"
_MOST_SENTENCES = 7
_MOST_ROWS_SHOWN = 200
_LONGEST_FILE_NAME = 100
_OF_RANKS = {"rank": "lower", "mean_rank": "lower"}


class _Export(NamedTuple):
    """An export holds the files of one figure or table by their endings. Its `links` are filled in last."""

    folder: str
    name: str
    files: dict[str, bytes]
    links: dict[str, str]


def build_report(report_data: ReportData) -> dict[str, bytes]:
    """Return the report's files by relative path: the page, which needs no other file, and its figures and tables."""
    directions, names, modules = report_data.directions | _OF_RANKS, report_data.series_names, _modules()

    def rendered_part(module: ModuleType) -> tuple[list[dict[str, Any]], list[_Export]]:
        renderer = _Renderer(directions)
        with style(names):
            # Each section is rendered as it is made, so that its figures can be freed.
            return [renderer.section(section) for section in module.sections(report_data)], renderer.exports

    parts = map_in_forks(rendered_part, modules)
    shown = [section for own, _ in parts for section in own]
    files = _linked([export for _, own in parts for export in own])
    for number, section in enumerate(shown, 1):
        section["id"] = f"s{number}"
    leads = [(lead, section) for section in shown for lead in section["leads"]]
    chosen = _chosen([lead for lead, _ in leads])
    opening = [
        {"label": leads[at][0].label, "text": text, "section": leads[at][1]}
        for at, text in zip(chosen, _spelt_out([leads[at][0] for at in chosen], report_data), strict=True)
    ]
    answers, further = _nested([each for each in shown if each["title"]])
    page = _page("report.html", name=report_data.name, opening=opening, answers=answers, further=further)
    return {PAGE: page, **files}


def first_screen(report_data: ReportData) -> list[str]:
    """Return the sentences with which the report opens."""
    leading = [module for module in _modules() if getattr(module, "HAS_LEADS", False)]
    with style():
        leads = [lead for module in leading for section in module.sections(report_data) for lead in section.leads]
    return _spelt_out([leads[at] for at in _chosen(leads)], report_data)


def report_figures(report_data: ReportData) -> dict[str, Figure]:
    """Return the report's figures, by the names of their files."""
    found: dict[str, Figure] = {}
    for module in _modules():
        with style(report_data.series_names):
            made = list(module.sections(report_data))
        for section in made:
            for answer, suffix in ((section.answer, ""), (section.with_unusable, "all-models")):
                for block in (each for each in (answer.blocks if answer else []) if isinstance(each, FigureBlock)):
                    found[_free_name(f"{section.name}-{block.name}-{suffix}", found)] = block.figure
    return found


def render(name: str, content: Iterable[Section], verdict: VerdictBanner | None = None) -> bytes:
    """Return the page about one model, which opens with the `verdict` and has every section open."""
    renderer = _Renderer(None)
    with style():
        return _page("filed.html", name=name, sections=list(map(renderer.section, content)), verdict=verdict)


def _modules() -> list[ModuleType]:
    """Return the modules that make the sections, in their order."""
    names = (each.name for each in pkgutil.iter_modules(sections.__path__, f"{sections.__name__}."))
    return sorted(map(importlib.import_module, names), key=lambda module: module.ORDER)


def _linked(exports: list[_Export]) -> dict[str, bytes]:
    """Give each export a name that is still free, fill in its links, and return all the files by their paths."""
    files: dict[str, bytes] = {}
    for each in exports:
        folder = f"report/{each.folder}/"
        stem = folder + _free_name(each.name, files, f"{folder}{{}}.{next(iter(each.files))}")
        each.links.update({ending: f"{stem}.{ending}" for ending in each.files})
        files |= {each.links[ending]: content for ending, content in each.files.items()}
    return files


def _chosen(leads: list[Lead]) -> list[int]:
    """Return the places of the most urgent leads that fit the first screen: the warnings, and then in their order."""
    urgent = sorted(range(len(leads)), key=lambda at: leads[at].priority)[:_MOST_SENTENCES]
    return sorted(urgent, key=lambda at: (min(0, leads[at].priority), at))


def _spelt_out(leads: list[Lead], report_data: ReportData) -> list[str]:
    contexts = report_data.folder.index["contexts"] if report_data.folder else []
    kinds = {each["context"]: "shared_rates" if each.get("rates") == "shared" else each["name"] for each in contexts}
    return spelt_out([lead.text for lead in leads], kinds)


def _nested(shown: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Return the sections that give an answer, each with its `details`, and those that belong to no answer."""
    answers: list[dict[str, Any]] = [
        each | {"details": []} for each in shown if each["leads"] and not each["is_warning"]
    ]
    further = []
    for section in (each for each in shown if not each["leads"] or each["is_warning"]):
        place = section["place"]
        related = [each for each in answers if place and each["place"] and each["place"][0] == place[0]]
        if related:
            next((each for each in related if each["place"] == place), related[0])["details"].append(section)
        else:
            further.append(section)
    return answers, further


def _page(template: str, **content: Any) -> bytes:
    loader = jinja2.PackageLoader("analysis.report", "templates")
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    return templates.get_template(template).render(**content).encode()


def _free_name(name: str, taken: Mapping[str, object], form: str = "{}") -> str:
    """Return a name that is safe for a file, and that `form` does not turn into one of those taken."""
    stem = re.sub(r"[^a-z0-9_]+", "-", name.lower())[:_LONGEST_FILE_NAME].strip("-")
    stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(each for each in stems if form.format(each) not in taken)


class _Renderer:
    """The renderer turns content into what a template shows, and keeps the files that go with it.

    `directions` says which way each measure is better. Without it, the page is about one model and has no files.
    """

    def __init__(self, directions: Mapping[str, str] | None) -> None:
        self._directions, self._exports = directions or {}, directions is not None
        self.exports: list[_Export] = []

    def section(self, section: Section) -> dict[str, Any]:
        other = section.with_unusable
        return vars(section) | {
            "answer": self._answer(section.answer, section.name, ""),
            "with_unusable": other and self._answer(other, section.name, "all-models"),
        }

    def _answer(self, answer: Answer, prefix: str, suffix: str) -> dict[str, Any]:
        blocks = [
            each for each in answer.blocks if not (self._exports and isinstance(each, TableBlock) and each.frame.empty)
        ]
        return {"findings": answer.findings, "blocks": [self._block(block, prefix, suffix) for block in blocks]}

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
        svg, pdf = rendered(block.figure, with_pdf=self._exports)
        shown = {"svg": base64.b64encode(svg).decode(), "width": round(140 * block.figure.get_figwidth())}
        return {"type": "figure", "caption": block.caption, "links": self._keep("figures", name, {"pdf": pdf}), **shown}

    def _table(self, table: TableBlock, name: str) -> dict[str, Any]:
        frame = formats.without_blank_names(table.frame)
        marked = formats.best_marked(table, frame, self._directions)
        printed = frame if table.for_paper is None else formats.without_blank_names(table.for_paper)
        files = {"csv": formats.to_csv(frame), "tex": to_latex(table.caption, printed, marked)} if self._exports else {}
        return {
            "type": "row" if self._exports and len(frame) == 1 else "table",
            "caption": table.caption,
            "folded": table.folded,
            "columns": [
                {"name": str(name), "title": str(name).replace("_", " "), "is_number": formats.is_number(frame[name])}
                for name in frame
            ],
            "rows": formats.as_text(frame.head(_MOST_ROWS_SHOWN)),
            "row_count": len(frame),
            "marked": marked,
            "links": self._keep("tables", name, files),
        }

    def _keep(self, folder: str, name: str, by_ending: dict[str, bytes]) -> dict[str, str]:
        """Keep the files of one figure or table, and return what will hold their paths by ending."""
        links: dict[str, str] = {}
        if self._exports:
            self.exports.append(_Export(folder, name, by_ending, links))
        return links
