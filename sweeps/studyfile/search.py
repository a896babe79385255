"""Read the `search` of a study file."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dlqa_core.base.errors import InputError, at, require
from dlqa_core.contexts.base import Context, SeedsOnly
from dlqa_core.contexts.combined import Combined
from sweeps.studyfile.values import as_list, as_mapping, build, convert, refuse_unknown_keys

MOST_TRIALS = 5000
MOST_REPLICAS = 1000
_MOST_FINALISTS = 100
_MOST_OBJECTIVES = 3


@dataclass(frozen=True, kw_only=True)
class Claim:
    """A claim says that one generator or metric gets a higher `measure` than another."""

    measure: str
    higher: str
    lower: str


@dataclass(frozen=True, kw_only=True)
class SearchEntry:
    """A search entry says what a study's search optimises, and how many trials and replicas it may spend.

    Its further key `contexts` lists what it varies: by default `hyperparameters`, `selection_bias` and `label_bias`.

    1. Trials are proposed in generations. The first generation, and at least ten trials, spread evenly over the
       settings as a Latin hypercube. Optuna's TPE sampler proposes the rest. So with `generation` equal to `trials`,
       the whole search is a hypercube.
    2. Where the experiment lists several methods, every third trial tries new ones on one of the best models, and needs
       no training.
    3. A model that is unusable, or under `min_accuracy`, does not count and is not tested. The others get a third of
       their `runs` (at least three; `min` under a stopping rule). A trial stops there if a quarter of those so far, and
       at least `finalists`, beat even the hopeful end of its 95% interval. Training itself is never cut short, as that
       would test another model.
    4. Each of the `finalists` is trained on three fresh seeds, and the best of those that mostly give models that count
       is the winner. A trade-off takes points spread along its front instead.
    5. The winner is trained on `replicas` further seeds, and tested with fresh runs. The reported figure is the mean of
       those of these models that count, with a 95% t interval over them that includes the noise their runs share. With
       only three runs, it may cover just 90% of the time.

    Each generation is decided from the stored results of the earlier ones, so the history is the same whatever the
    number of workers. Raising `trials` continues it once it is past the hypercube. `replicas` and the other experiments
    leave it as it is. Any other change begins a new history, which reuses the models and cells that it meets again. A
    search on `seconds` is not repeatable.
    """

    # A final measure, or a list. Two or three in all make a trade-off. Where several experiments have it, write
    # `ALIAS.MEASURE`.
    maximise: tuple[str, ...] = ()
    # The same, for measures to minimise.
    minimise: tuple[str, ...] = ()
    # In their place, `{measure: M, higher: A, lower: B}` for two generators or metrics. The search minimises the lead
    # of A.
    claim: Claim | None = None
    # Models below it do not count, and nor do unusable ones.
    min_accuracy: float = 0.0
    # Up to 5,000 for each dataset and model, which get a search of their own.
    trials: int = 60
    # The trials that are proposed at a time. It caps the workers that a search keeps busy, and a smaller one learns
    # sooner.
    generation: int = 10
    # The best trials that are trained again or, in a trade-off, the points that are confirmed. Up to 100.
    finalists: int = 5
    # Fresh training seeds for each confirmed setting. It must be at least 3, and so must the study's `runs`.
    replicas: int = 10

    def __post_init__(self) -> None:
        measures = [*self.maximise, *self.minimise]
        if bool(measures) == bool(self.claim):
            raise InputError("A search needs measures to `maximise` or `minimise`, or else a `claim` to reverse.")
        if len(measures) > _MOST_OBJECTIVES:
            raise InputError(f"A search takes up to {_MOST_OBJECTIVES} measures, not {', '.join(measures)}.")
        if self.claim and self.claim.higher == self.claim.lower:
            raise InputError("A claim compares two different methods.", "claim")
        require(0 <= self.min_accuracy <= 1, "min_accuracy", "a share from 0 to 1", self.min_accuracy)
        require(1 <= self.trials <= MOST_TRIALS, "trials", f"from 1 to {MOST_TRIALS:,}", self.trials)
        require(self.generation >= 1, "generation", "at least 1", self.generation)
        require(1 <= self.finalists <= _MOST_FINALISTS, "finalists", f"from 1 to {_MOST_FINALISTS}", self.finalists)
        require(3 <= self.replicas <= MOST_REPLICAS, "replicas", f"from 3 to {MOST_REPLICAS:,}", self.replicas)

    def resolved(self, context: Context) -> dict[str, Any]:
        """Return the search, with the contexts that it varies, as a study file would give it in full."""
        contexts = (context if isinstance(context, Combined) else Combined(contexts=(context,))).parameters()
        return {key: value for key, value in dataclasses.asdict(self).items() if value not in ((), None)} | contexts


def read_search(entry: object, folder: Path) -> tuple[SearchEntry, Context]:
    """Read the search, and return it with the context whose settings it searches."""
    given = as_mapping(entry, "{maximise: idi_percent}")
    given |= {key: as_list(given[key]) for key in ("maximise", "minimise") if isinstance(given.get(key), str)}
    if given.get("claim") is not None:
        with at("claim"):
            claim = as_mapping(given["claim"], "{measure: idis, higher: eidig, lower: aequitas}")
            refuse_unknown_keys(claim, keys := [field.name for field in dataclasses.fields(Claim)])
            if len(claim) < len(keys):
                raise InputError("A claim needs its `measure`, and the methods said to get it `higher` and `lower`.")
    search = build(SearchEntry, given, other_keys=["contexts"])
    if "contexts" not in given:
        return search, Combined()
    contexts = given["contexts"]
    with at("contexts"):
        if isinstance(contexts, dict) and "name" not in contexts:
            contexts = [{"name": name} | as_mapping(own or {}, "{within: both}") for name, own in contexts.items()]
        parts = convert(contexts, tuple[Context, ...], "contexts", folder)
    combined = Combined(contexts=parts)
    return search, parts[0] if len(parts) == 1 and isinstance(parts[0], SeedsOnly) else combined
