"""What a plan asks for and a result folder lacks."""

from dataclasses import dataclass

from analysis.layout import TRAINING
from dlqa_core.models.space import Recipe
from sweeps.plan import Grid, Plan, PlannedModel, PlannedProcedure
from sweeps.store import Store


@dataclass(eq=False)
class Unfinished:
    """A model, and the procedures of its cells that lack runs."""

    grid: Grid
    model: PlannedModel
    procedures: list[PlannedProcedure]


class Backlog:
    """A model or cell that the study has under several names is counted, and computed, once."""

    def __init__(self, plan: Plan, store: Store) -> None:
        self._store = store
        self._planned: dict[str, tuple[Grid, PlannedModel, dict[str, PlannedProcedure]]] = {}
        for grid in plan.grids:
            procedures = {each.id: each for each in grid.procedures}
            for model in grid.models:
                if first := self._planned.get(model.id):
                    self._planned[model.id] = (*first[:2], first[2] | procedures)
                else:
                    self._planned[model.id] = (grid, model, procedures)
        self.cells = sum(len(procedures) for _, _, procedures in self._planned.values())
        self.models = self._unfinished()
        if store.set_aside_models_without_weights(self.models):
            self.models = self._unfinished()
        self.cells_stored = self.cells - sum(len(each.procedures) for each in self.models.values())

    def _unfinished(self) -> dict[str, Unfinished]:
        unfinished = {}
        for model_id, (grid, model, procedures) in self._planned.items():
            stored = self._store.stored_runs(model_id)
            lacking = [each for each in procedures.values() if ~stored.get(each.id, 0) & ((1 << each.runs) - 1)]
            if lacking or TRAINING not in stored:
                unfinished[model_id] = Unfinished(grid, model, lacking)
        return unfinished

    def missing_batches(self, model_id: str, procedure: PlannedProcedure) -> list[tuple[int, ...]]:
        stored = self._store.stored_runs(model_id).get(procedure.id, 0)
        batches = (tuple(run for run in batch if not stored >> run & 1) for batch in procedure.batches())
        return [batch for batch in batches if batch]

    def recipe_of_stored_models(self, grid: Grid) -> Recipe | None:
        """If the record of tuning is lost. Tuning again on other hardware could give one study two baselines."""
        recipe: Recipe = {}
        for model in grid.models:
            if model.waits_for_tuning and self._store.status(model.id):
                stored, changed = self._store.recipe(model.id), model.context.context.recipe_changes(model.setting)
                recipe |= {
                    name: stored[name] for name in grid.model.space.dimensions if name in stored and name not in changed
                }
        return recipe if recipe.keys() == grid.model.space.dimensions.keys() else None

    def cells_of_earlier_studies(self) -> int:
        return sum(
            procedure_id != TRAINING
            and (model_id not in self._planned or procedure_id not in self._planned[model_id][2])
            for model_id in self._store.model_ids()
            for procedure_id in self._store.stored_runs(model_id)
        )
