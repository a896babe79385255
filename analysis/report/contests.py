"""Hold the comparisons of one experiment's methods, for the sections that tell of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from analysis.questions.methods import Family, compared_pairs
from analysis.questions.ranks import ALPHA
from analysis.questions.summary import UNEQUAL_QUERIES
from analysis.report.content import Lead, TableBlock
from analysis.report.data import ReportData, Topic
from analysis.report.phrases import Phrases, phrases_of, told_gap
from analysis.results.layout import MODEL_COLUMNS
from analysis.results.table import is_usable
from analysis.results.wording import counted

METHOD = (
    "Two methods are compared only on the usable models that both were run on. Each model gives one difference of "
    "means. A lead is clear if its 95% interval excludes 0 and a signed-rank test gives p below 0.05, after Holm's "
    "correction for all the pairs in its table. That takes at least six models, and more with many pairs. The effect "
    "size is the rank-biserial correlation, and wins, ties and losses count models."
)
_NOUNS = {
    "robustness": {"generator": "attack"},
    "fuzzing": {"generator": "mutator", "metric": "criterion"},
    "manifold": {"generator": "sampler"},
    "prioritisation": {"metric": "order"},
    "ood": {"metric": "detector"},
    "selection": {"metric": "criterion"},
    "enhancement": {"metric": "selector"},
}
_NATURAL, _RAW = "natural_per_1000_queries", "idis"


def on_equal_terms(report_data: ReportData, topic: Topic, *, by_raw_count: bool = False) -> Topic:
    """Return the measure on which an experiment's methods are compared, with the rows of the usable models.

    A rate per query favours a short search, so it is taken only where all spent alike.
    """
    defined = (report_data.defined(experiment=topic.experiment, measure=each) for each in (_NATURAL, _RAW, "queries"))
    natural, raw, spent = (rows[is_usable(rows)] for rows in defined)
    if raw.empty or not report_data.folder:
        return Topic(topic.experiment, topic.measure, topic.title, True, topic.rows[is_usable(topic.rows)])
    queries = spent.groupby("generator")["value"].mean()
    if not by_raw_count and len(natural) == len(raw) and queries.max() <= UNEQUAL_QUERIES * queries.min():
        return Topic(topic.experiment, _NATURAL, "natural IDIs per 1,000 queries", True, natural)
    return Topic(topic.experiment, _RAW, "distinct IDIs", True, raw)


@dataclass(frozen=True)
class Contest:
    """A contest holds the comparisons of one experiment's methods."""

    report_data: ReportData
    topic: Topic

    @cached_property
    def of(self) -> Family:
        return self.report_data.rival(self.topic.experiment)

    @property
    def kind(self) -> str:
        return str(self.topic.rows["kind"].iloc[0])

    @property
    def noun(self) -> str:
        return _NOUNS.get(self.kind, {}).get(self.of, self.of)

    @property
    def sign(self) -> int:
        return -1 if self.report_data.directions.get(self.topic.measure) == "lower" else 1

    @property
    def phrases(self) -> Phrases:
        return phrases_of(self.topic.measure, self.topic.title, self.sign > 0)

    @cached_property
    def conditions(self) -> list[str]:
        """Return `variant` if a sweep changes the experiment itself, such as its budget, and not only its methods."""
        folder = self.report_data.folder
        entry = folder.experiments.get(self.topic.experiment, {}) if folder else {}
        swept = {key.removeprefix(f"{entry['kind']}.") for key in entry.get("sweep", {})}
        is_apart = not entry or swept & entry.keys()
        return ["variant"] if is_apart and self.topic.rows["variant"].nunique() > 1 else []

    def compared(self, *by: str) -> pd.DataFrame:
        return compared_pairs(self.topic.rows, self.topic.measure, self.of, [*self.conditions, *by])[0]

    @cached_property
    def pairs(self) -> pd.DataFrame:
        return self.compared()

    @cached_property
    def by_context(self) -> pd.DataFrame:
        return self.compared("context")

    @cached_property
    def variant(self) -> str:
        """Return the condition that the first screen tells of, which is the middle one."""
        variants = self.pairs["variant"].unique() if self.conditions else [""]
        return variants[len(variants) // 2]

    def from_both_sides(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """Return each pair of that condition twice, as a against b and as b against a, with a's `lead`."""
        pairs = pairs[pairs["variant"] == self.variant] if self.conditions else pairs
        turned = pairs.assign(a=pairs["b"], b=pairs["a"], mean_a=pairs["mean_b"], mean_b=pairs["mean_a"])
        turned = turned.assign(mean_difference=-pairs["mean_difference"], low=-pairs["high"], high=-pairs["low"])
        both = pd.concat([pairs, turned.assign(effect_size=-pairs["effect_size"])], ignore_index=True)
        return both.assign(lead=self.sign * both["mean_difference"], is_clear=is_clear(both))

    @cached_property
    def of_leader(self) -> pd.DataFrame:
        """Return the pairs of the method that trails the fewest others, with its smallest lead first."""
        both = self.from_both_sides(self.pairs)
        # Methods for images and for tables may share an experiment, and never meet.
        merits = both.assign(ahead=both["lead"] >= 0).groupby("a", sort=False)
        merits = merits.agg(ahead=("ahead", "mean"), models=("models", "sum"), lead=("lead", "mean"))
        return both[both["a"] == merits.sort_values(list(merits), ascending=False).index[0]].sort_values("lead")

    def named(self, method: str) -> str:
        is_control = self.of == "generator" and method in self.report_data.conventions.controls
        return f"the control {method}" if is_control else method

    def told(self, pair: Any, *, by_interval: bool = False) -> str:
        models = counted(pair.models, "model")
        if pair.low * pair.high > 0 and pair.adjusted_p >= ALPHA and not by_interval:
            models += f"; but a rank test gives p = {pair.adjusted_p:.2g}"
        return told_gap(pair.mean_a, pair.mean_b, pair.low, pair.high, models, self.phrases)

    @cached_property
    def unmet(self) -> list[str]:
        """Return the methods that ran on the leader's models, but on other terms."""
        rows, met = self.topic.rows, {self.of_leader["a"].iloc[0], *self.of_leader["b"]}
        is_met = rows[self.of].isin(
            [own for own in rows[self.of].unique() if any(each == own or each.startswith(f"{own}(") for each in met)]
        )
        others = rows[~is_met].merge(rows.loc[is_met, MODEL_COLUMNS].drop_duplicates())
        return list(others[self.of].unique())

    def lead(self, label: str, text: str, priority: int) -> Lead:
        if self.variant:
            text = f"With {self.variant}, {text}"
        elif text.startswith(("the ", "no ", "if ")):
            text = text[0].upper() + text[1:]
        return Lead(self.report_data.labelled(label, self.topic.experiment), f"{text}.", priority)


def is_clear(pairs: pd.DataFrame) -> pd.Series:
    """Mark the pairs whose interval and corrected test both show a lead, and for the same method."""
    agree = (pairs["low"] * pairs["effect_size"] > 0) & (pairs["high"] * pairs["effect_size"] > 0)
    return agree & (pairs["adjusted_p"] < ALPHA)


def found_nothing(contest: Contest) -> bool:
    """Return whether the measure counts failures, and not even an unrealistic one was found."""
    rows = contest.report_data.defined(experiment=contest.topic.experiment, measure=[_RAW, "failures"])
    return (
        contest.phrases.better.startswith("finds more")
        and len(rows) > 0
        and not rows.loc[is_usable(rows), "value"].any()
    )


def comparison_table(contest: Contest, name: str, caption: str, pairs: pd.DataFrame) -> TableBlock:
    """Return a table of comparisons, with the better method and its mean marked wherever the lead is clear."""
    sides = (contest.sign * pairs["mean_difference"] > 0).map({True: "a", False: "b"})
    marked = {(at, column) for at in pairs.index[is_clear(pairs)] for column in (sides[at], f"mean_{sides[at]}")}
    frame = pairs.drop(columns="experiment").rename(columns={"mean_difference": "difference"})
    short = frame.loc[:, :"models"].assign(
        **{
            "difference": frame["difference"],
            "difference ±": frame["high"] - frame["difference"],
            "effect size": frame["effect_size"],
            "Holm p": frame["adjusted_p"],
            "won/ tied/ lost": [f"{each.wins}/{each.ties}/{each.losses}" for each in frame.itertuples()],
        }
    )
    return TableBlock(name, caption, frame, marked=frozenset(marked), for_paper=short)
