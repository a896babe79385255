import base64
import html
import re
import shutil
from html.parser import HTMLParser
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import dlqa
from analysis import compare_methods, load_results
from analysis.report import build, sections
from analysis.report.data import ReportData
from analysis.report.latex import to_latex
from dlqa_core.data.table_files import Format
from dlqa_core.generators.fairness.eidig import Eidig
from sweeps.reporting.report import report_on
from tests.helpers import loans
from tests.latex import compiled
from tests.studies import FAIRNESS, SPACE, run_here, write_study

SCRIPT, FORMULA, LATEX = "<script>alert(1)</script>", "=1+1", r"[a_b&c] $\x$ 100%"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def first_screen(out):
    page = (out / "report.html").read_text().partition("<nav")[0]
    return [html.unescape(each) for each in re.findall(r"<dd[^>]*>([^<]*)", page)]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Of a study with awkward names, a diverged model and a one-class one."""
    folder = tmp_path_factory.mktemp("report")
    loans().rename(columns={"job": FORMULA}).replace({"north": SCRIPT}).to_csv(folder / "loans.csv", index=False)
    broken = [{"learning_rate": 1e5, "optimiser": "sgd", "l2": 1}, {"l2": 10}, {"units": 8}, {"units": 16}]
    study = write_study(
        folder,
        name=SCRIPT,
        runs=4,
        tuning={},
        datasets=[{"name": LATEX, "path": "loans.csv", "label": "repaid", "positive": "yes", "sensitive": ["region"]}],
        models=[{"name": "mlp", "hyperparameters": SPACE | {"epochs": 40, "learning_rate": 0.02}}],
        contexts={
            "baseline": 3,
            FORMULA: {"name": "label_bias", "settings": 3},
            LATEX: {"name": "hyperparameters", "settings": broken},
        },
        experiments=[
            FAIRNESS | {"generators": ["adf", {"name": "aequitas", "alias": SCRIPT}, "random"]},
            {"kind": "landscape", "metrics": ["dsa"]},
        ],
    )
    run_here(study, folder / "out")
    report_on(folder / "out", None, Format())
    return SimpleNamespace(out=folder / "out", page=Page(folder / "out" / "report.html"))


def test_the_first_screen_answers_in_seven_sentences_that_match_the_data(report):
    opening = first_screen(report.out)
    assert len(opening) <= 7
    assert not [each for each in opening if re.search(r"\. |ranks? (better|worse)|IDI", each)]
    assert opening[0].startswith("The answers leave out 2 of 10 models")
    pairs = compare_methods(load_results(report.out), "idis", usable_only=True)
    told = next(each for each in opening if "discrimination than" in each)
    difference, models = re.search(r"difference (-?[\d.]+), 95% interval .*; (\d+) models", told).groups()
    assert (abs(pairs["mean_difference"].abs() - abs(float(difference))).min() < 0.5, models) == (True, "8")
    assert any(
        f"nder {FORMULA} (the training labels are skewed between the sensitive groups)" in each for each in opening
    )
    assert "The same with diverged, one-class and chance models" in report.page.text
    for part in (
        "search landscape",
        "adequacy predict",
        "Examples of discrimination",
        "the model diverged",
        "dlqa run study.yaml",
    ):
        assert part in report.page.text


def test_it_needs_no_other_file_and_links_to_its_exports(report):
    sources = [attributes["src"] for _, attributes in report.page.tags if "src" in attributes]
    assert len(sources) > 10
    for source in sources:
        drawing = ElementTree.fromstring(base64.b64decode(source.removeprefix("data:image/svg+xml;base64,")))
        assert not [element for element in drawing.iter() if element.tag.endswith("script")]
    links = {
        attributes["href"] for _, attributes in report.page.tags if not attributes.get("href", "#").startswith("#")
    }
    assert links == {path.relative_to(report.out).as_posix() for path in report.out.glob("report/*/*")}
    assert [path.read_bytes()[:4] for path in report.out.glob("report/figures/*")] == [b"%PDF"] * len(sources)


def test_names_stay_text(report):
    assert not {"script", "link"} & {tag for tag, _ in report.page.tags}
    assert all(name in report.page.text for name in (SCRIPT, FORMULA, LATEX))
    for path in report.out.glob("report/tables/*.csv"):
        assert not re.search(r'(^|,)"?=', path.read_text(encoding="utf-8-sig"), re.MULTILINE), path
    ranks = pd.read_csv(report.out / "report/tables/fairness-idi_percent-ranks.csv")
    assert set(ranks["context"]) == {"baseline", f"'{FORMULA}", LATEX}
    latex = (report.out / "report/tables/fairness-idi_percent-ranks.tex").read_text()
    assert r"{[}a\_b\&c{]} \$\textbackslash{}x\$ 100\%" in latex.replace(r"\hspace{0pt}", "")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_every_table_fits_a_column(report, tmp_path):
    wide = pd.DataFrame(np.random.default_rng(0).normal(0, 1e5, (150, 9))).add_prefix("a_long_name_of_measure_")
    wide.insert(0, "method", [f"{'W' * 30}(rate={at % 3}, size=100)" for at in range(150)])
    wide.insert(0, "dataset", [f"a dataset with a name that goes on and on and on {at // 4} " * 2 for at in range(150)])
    tables = [path.read_text() for path in report.out.glob("report/tables/*.tex")]
    tables.append(to_latex("", wide, frozenset((at, name) for at in range(150) for name in wide)).decode())
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "all.tex").write_text("\n".join([preamble, *tables, r"\end{document}"]))
    assert "Output written" in compiled(tmp_path / "all.tex")


def test_no_table_has_one_row_and_the_best_is_marked(report):
    page = (report.out / "report.html").read_text()
    assert min(each.count("<tr>") for each in re.findall(r"<tbody>.*?</tbody>", page, re.DOTALL)) > 1
    means = pd.read_csv(report.out / "report/tables/fairness-most-most.csv")
    bold = re.findall(r"\\textbf\{([\d.]+)\}", (report.out / "report/tables/fairness-most-most.tex").read_text())
    assert f"{means['idis'].max():.2f}" in bold
    assert f"{means['idis'].min():.2f}" not in bold


def test_figures_come_to_python_and_a_method_keeps_its_look(report):
    figures, looks = dlqa.open_results(report.out).figures(), {}
    assert set(figures) == {path.stem for path in report.out.glob("report/figures/*")}
    assert {each.get_figwidth() for each in figures.values()} == {3.3}
    for line in (line for figure in figures.values() for axes in figure.axes for line in axes.lines):
        looks.setdefault(line.get_label(), set()).add((line.get_color(), line.get_marker()))
    colours, markers = zip(*(look for name in ("adf", SCRIPT, "random") for look in looks[name]), strict=True)
    assert len(colours) == len(set(colours)) == len(set(markers)) == 3
    assert len(figures["fairness-methods-distinct-by-queries"].axes[0].collections) == 3


@pytest.mark.parametrize(
    ("models", "leads", "sentences"),
    [
        (12, (3, 3), ["a has a higher score than b: ", "a stays ahead of b in both contexts"]),
        (12, (-3, -3), ["b has a higher score than a: "]),
        (12, (9, -3), ["The order reverses: a has a higher score than b under baseline, but trails it under bias"]),
        (12, (0, 0), ["The study is too small to tell whether"]),
        (2, (3, 3), ["The study is too small to tell whether a has a higher score than b"]),
    ],
)
def test_the_first_screen_says_what_was_planted(models, leads, sentences):
    random = np.random.default_rng(1)
    rows = [
        (context, setting, method, 10 * setting + lead * (method == "a") + random.normal())
        for context, lead in zip(("baseline", "bias"), leads, strict=True)
        for setting in range(models)
        for method in "ab"
    ]
    told = build.first_screen(
        ReportData.of_table("", pd.DataFrame(rows, columns=["context", "setting", "generator", "score"]))
    )
    assert [each for each in sentences if not any(own.startswith(each) for own in told)] == []
    assert any(leads) or all("too small" in each for each in told)


def test_a_partial_study_says_what_is_missing(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(Eidig, "explore", lambda self, phase: 1 / 0)
    study = write_study(
        tmp_path, tuning={}, contexts={"baseline": 3}, experiments=[FAIRNESS | {"generators": ["adf", "eidig"]}]
    )
    for jobs, expected in (
        (0, "0 of 6 tests of a model by a method are done,"),
        (1, "0 of 6 tests of a model by a method are done,"),
        (1, "1 of 6 tests of a model by a method are done, and 1 failed,"),
    ):
        run_here(study, tmp_path / "out", stop_after=jobs)
        assert cli("report", tmp_path / "out").returncode == 0
        assert f"This study is incomplete: {expected}" in Page(tmp_path / "out" / "report.html").text
    assert "ZeroDivisionError" in Page(tmp_path / "out" / "report.html").text


def test_anyones_table_and_a_section_added_as_one_file(cli, tmp_path, monkeypatch):
    rows = [(method, run, run + 10 * (method == "b")) for method in "ab" for run in range(5)]
    pd.DataFrame(rows, columns=["Generator", "run", "score"]).to_csv(tmp_path / "mine.csv", index=False)
    (tmp_path / "extra.py").write_text(
        "from analysis.report.content import *\nORDER = 1\ndef sections(evidence):\n"
        "    answer = Answer([f'{len(evidence.results)} rows.'], [TableBlock('t', '', evidence.results)])\n"
        "    yield Section('x', 'Extra', '', answer)"
    )
    with monkeypatch.context() as patch:
        patch.setattr(sections, "__path__", [*sections.__path__, str(tmp_path)])
        assert cli("report", tmp_path / "mine.csv", "--out", tmp_path / "out").returncode == 0
    text = html.unescape((tmp_path / "out" / "report.html").read_text())
    assert ("10 rows." in text, "The best mean rank goes to b." in text) == (True, True)

    (tmp_path / "out/report/tables/own.csv").write_text("mine")
    cli("report", tmp_path / "mine.csv", "--out", tmp_path / "out")
    assert [(tmp_path / "out/report/tables" / name).exists() for name in ("x-t.csv", "own.csv")] == [False, True]


def test_the_best_method_is_chosen_on_shared_datasets_and_named_as_written(cli, tmp_path):
    # 1.1 never beats 1.10, but has no rival on 7, which would give it the best mean rank.
    scores = {
        "007": {"1.1": 0, "1.10": 10},
        "7": {"1.1": 0},
        "NA": {"1.10": 0, "None": 10},
        "na": {"1.10": 0, "None": 10},
    }
    scores["007"] |= {"None": -10}
    rows = [
        (task, name, score + run) for task, own in scores.items() for name, score in own.items() for run in range(4)
    ]
    pd.DataFrame(rows, columns=["task", "generator", "score"]).to_csv(tmp_path / "mine.csv", index=False)
    assert cli("report", tmp_path / "mine.csv", "--out", tmp_path / "out").returncode == 0
    (path,) = tmp_path.glob("out/report/tables/*ranks.csv")
    ranks = pd.read_csv(path, dtype=str, keep_default_na=False)
    assert {task: set(own) for task, own in ranks.groupby("dataset")["generator"]} == {
        task: set(own) for task, own in scores.items()
    }
    text = Page(tmp_path / "out" / "report.html").text
    # On their three datasets, the two have mean ranks of 5/3 each.
    assert "The best mean rank goes to 1.10 and None (tied)." in text
    assert "The comparison leaves out 1.1." in text


def test_a_folder_that_is_not_ours_or_is_newer_is_refused(cli, out, tmp_path):
    assert "not a dlqa result folder" in cli("report", tmp_path).stderr
    (out / "manifest.json").write_text('{"format_version": 99}')
    result = cli("report", out)
    assert result.returncode == 2
    assert "Upgrade dlqa" in result.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("method,seed,score\na,1,0.5\nb,1,0.7", "a column called context, generator or metric"),
        ("generator,step,score\na,100,0.5\nb,100,0.7", "no final values"),
        ("generator,score,Score\na,1,0.5\nb,1,0.7", "differ only in letter case"),
    ],
)
def test_a_table_that_gives_no_report_is_refused(text, message, cli, tmp_path):
    (tmp_path / "mine.csv").write_text(text)
    result = cli("report", tmp_path / "mine.csv", "--out", tmp_path / "out")
    assert result.returncode == 2
    assert message in result.stderr
