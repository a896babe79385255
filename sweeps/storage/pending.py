"""Work out what a plan asks for and a result folder lacks."""

from collections.abc import Iterable
from dataclasses import dataclass

from analysis.results.layout import TRAINING
from analysis.results.parts import has_first
from dlqa_core.harness.health import Status
from dlqa_core.models.space import Recipe
from sweeps.planning.grid import Grid, PlannedModel, PlannedProcedure
from sweeps.storage.progress import ProgressCounts
from sweeps.storage.store import Store
from sweeps.storage.stored_values import Values
from sweeps.studyfile.stopping_rule import StoppingRule


@dataclass(eq=False)
class PendingModel:
    """A pending model is an unfinished one, with the procedures of its cells that lack runs."""

    grid: Grid
    model: PlannedModel
    procedures: list[PlannedProcedure]


class PendingWork:
    """Keep track of the models and runs that are still to be computed.

    A model or cell that the study has under several names is counted, and computed, once.
    """

    def __init__(self, store: Store, rule: StoppingRule | None) -> None:
        self._store, self._rule, self._rule_id = store, rule, rule.id if rule else ""
        self.progress = ProgressCounts()
        self.models: dict[str, PendingModel] = {}
        self._planned: dict[str, dict[str, PlannedProcedure]] = {}

    def add(self, grids: Iterable[Grid]) -> list[PendingModel]:
        """Add the grids, and return their models that lack something. None of their models may be pending already."""
        wanted: dict[str, tuple[Grid, PlannedModel, dict[str, PlannedProcedure]]] = {}
        for grid in grids:
            common = {each.id: each for each in grid.procedures}
            for model in grid.models:
                own = common if grid.cells is None else {each.id: each for each in grid.cells[model.id]}
                first = wanted.get(model.id)
                wanted[model.id] = (*first[:2], first[2] | own) if first else (grid, model, own)

        def unfinished() -> dict[str, PendingModel]:
            found = (
                PendingModel(grid, model, self.lacking(model.id, own.values())) for grid, model, own in wanted.values()
            )
            return {each.model.id: each for each in found if self._is_open(each)}

        new = unfinished()
        if self._store.set_aside_models_without_weights(new):
            new = unfinished()
        for model_id, (_, _, procedures) in wanted.items():
            earlier = self._planned.get(model_id, {})
            self._planned[model_id] = earlier | procedures if earlier else procedures
            self.progress.cells += len(self._planned[model_id]) - len(earlier)
        self.progress.cells_left += sum(len(each.procedures) for each in new.values())
        self.models |= new
        return list(new.values())

    def _is_open(self, each: PendingModel) -> bool:
        """Return whether the model has not failed, and still needs training or runs."""
        is_trained = TRAINING in self._store.stored_runs(each.model.id)
        return each.model.id not in self.progress.failed_models and bool(each.procedures or not is_trained)

    def lacking(self, model_id: str, procedures: Iterable[PlannedProcedure]) -> list[PlannedProcedure]:
        """Return those of the procedures that lack runs on this model and have not failed."""
        stored = self._store.stored_runs(model_id)
        return [
            each
            for each in procedures
            if not has_first(stored.get(each.id, 0), self._wanted_runs(model_id, each))
            and (model_id, each.id) not in self.progress.failed
        ]

    def _wanted_runs(self, model_id: str, planned: PlannedProcedure) -> int:
        """Return how many runs a cell needs as far as is known, and record its stop once it has reached one.

        A cell that may stop early gets its runs stage by stage.
        """
        if not (self._rule and planned.watched):
            return planned.runs
        if stop := self._store.stop(self._rule_id, model_id, planned.id):
            return min(stop, planned.runs)
        stored = self._store.stored_runs(model_id).get(planned.id, 0)
        for runs in planned.stages:
            if runs > planned.runs or not has_first(stored, runs):
                break
            values = self._store.values(model_id, planned.id, runs)
            if runs == self._rule.max or all(
                self._rule.is_precise([*values[each].values()]) for each in planned.watched
            ):
                self._store.add_stop(self._rule_id, model_id, planned.id, runs)
                break
        return min(runs, planned.runs)

    def missing_batches(self, model_id: str, planned: PlannedProcedure) -> list[tuple[int, ...]]:
        stored, wanted = self._store.stored_runs(model_id).get(planned.id, 0), self._wanted_runs(model_id, planned)
        batches = (tuple(run for run in batch if run < wanted and not stored >> run & 1) for batch in planned.batches())
        return [batch for batch in batches if batch]

    def values(self, model_id: str, planned: PlannedProcedure | None) -> Values | None:
        """Return the values of a cell or, given None, of the model's training. Return None if it has failed."""
        procedure_id, runs = (planned.id, self._wanted_runs(model_id, planned)) if planned else (TRAINING, 1)
        is_whole = has_first(self._store.stored_runs(model_id).get(procedure_id, 0), runs)
        return self._store.values(model_id, procedure_id, runs) if is_whole else None

    def status(self, model_id: str) -> Status | None:
        return self._store.status(model_id)

    def recipe_of_stored_models(self, grid: Grid) -> Recipe | None:
        """Recover the tuned recipe from the stored models, in case the record of tuning is lost.

        Tuning again on other hardware could give one study two baselines.
        """
        recipe: Recipe = {}
        for model in grid.models:
            if model.waits_for_tuning and self._store.status(model.id):
                stored, changed = self._store.recipe(model.id), model.context.context.recipe_changes(model.setting)
                recipe |= {
                    name: stored[name] for name in grid.model.space.dimensions if name in stored and name not in changed
                }
        return recipe if recipe.keys() == grid.model.space.dimensions.keys() else None

    def cells_of_earlier_studies(self) -> int:
        """Count the stored cells that are not part of the plan."""
        return sum(
            procedure_id != TRAINING and procedure_id not in self._planned.get(model_id, ())
            for model_id in self._store.model_ids()
            for procedure_id in self._store.stored_runs(model_id)
        )
