"""Define the format of a result folder: its files, and the columns of its rows."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from analysis.errors import ResultsError

FORMAT_VERSION = 1

MODEL_COLUMNS = ["dataset", "model", "context", "setting", "replica"]
PROCEDURE_COLUMNS = ["kind", "experiment", "variant", "generator", "metric"]
COLUMNS = [*MODEL_COLUMNS, "status", *PROCEDURE_COLUMNS, "run", "step", "measure", "value", "note"]
# These name one row of the long table.
KEY = [*MODEL_COLUMNS, *PROCEDURE_COLUMNS, "run", "step", "measure"]

# The procedure, kind and experiment under which a model's own measures are stored.
TRAINING = "training"

# The contexts of a search's models: of its trials, of its best trials trained again, and of the winners.
SEARCH, FINALS, CONFIRMATION = "search", "finals", "confirmation"
HISTORY, WINNER, POINT = "optuna.db", "winner.yaml", "trial-{}.yaml"

STOP_KEYS = ("rule", "model_id", "procedure_id", "runs")

ROW_SCHEMA = pa.schema(
    {
        "model_id": pa.string(),
        "procedure_id": pa.string(),
        "status": pa.string(),
        "run": pa.int32(),
        "step": pa.int64(),
        "measure": pa.string(),
        "value": pa.float64(),
        "note": pa.string(),
    }
)


@dataclass(frozen=True)
class Layout:
    """A layout gives the path of every file in the result folder at `root`.

    docs/reference/results.md describes those that users read. These are the others in `store/`:

    - `index.json` has the study's names for the identities, each model's setting and seed, and each measure's unit and
      better direction.
    - `known-parts.jsonl` has checksums that make resuming and `dlqa status` quick. It can be deleted.
    - `searches/` has each search's trials, confirmed figures, models and cells.
    - `stops.jsonl` says after how many runs a stopping rule ended each cell.
    - `studies/` has each study that has been run in this folder.
    """

    root: Path

    @property
    def manifest(self) -> Path:
        return self.root / "manifest.json"

    @property
    def study(self) -> Path:
        return self.root / "study.yaml"

    @property
    def results(self) -> Path:
        return self.root / "results.parquet"

    @property
    def settings(self) -> Path:
        return self.root / "settings.parquet"

    @property
    def report(self) -> Path:
        return self.root / "report.html"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def store(self) -> Path:
        return self.root / "store"

    @property
    def index(self) -> Path:
        return self.store / "index.json"

    @property
    def failures(self) -> Path:
        return self.store / "failures.jsonl"

    @property
    def rows(self) -> Path:
        return self.store / "rows"

    @property
    def known_parts(self) -> Path:
        return self.store / "known-parts.jsonl"

    @property
    def shared(self) -> Path:
        return self.store / "shared"

    def dataset(self, identity: str) -> Path:
        """Return the file with a dataset's coding and rows, from which findings are decoded and models rebuilt."""
        return self.store / "data" / f"{identity}.safetensors"

    def checkpoint(self, training_id: str) -> Path:
        """Return the file with the latest state of an unfinished training, such as that of the model with this id."""
        return self.store / "checkpoints" / f"{training_id}.safetensors"

    def checkpoints(self) -> list[Path]:
        return sorted(self.checkpoint("").parent.glob("[!.]*.safetensors"))

    def samples(self, name: str) -> Path:
        return self.store / "samples" / name

    def weights(self, model_id: str) -> Path:
        return self.root / "weights" / f"{model_id}.safetensors"

    def tuning(self, tuning_id: str) -> Path:
        return self.store / "tuning" / f"{tuning_id}.json"

    @property
    def stops(self) -> Path:
        return self.store / "stops.jsonl"

    def search_record(self, search_id: str) -> Path:
        return self.store / "searches" / f"{search_id}.json"

    def search(self, name: str) -> Path:
        """Return the folder that holds what one search exports."""
        return self.root / "search" / name

    def search_exports(self) -> list[Path]:
        names = (HISTORY, WINNER, POINT.format("[0-9]*"))
        return [path for name in names for path in self.search("").glob(f"*/{name}")]

    def parts(self) -> list[Path]:
        """Return the files of stored rows, in order of name."""
        return sorted(self.rows.glob("[!.]*.parquet"), key=lambda path: path.name)

    def read_manifest(self) -> dict[str, Any]:
        if not self.manifest.is_file():
            raise ResultsError(f"{self.root} is not a dlqa result folder: it has no manifest.json.")
        manifest = read_json(self.manifest)
        version = manifest.get("format_version") if isinstance(manifest, dict) else None
        if not isinstance(version, int):
            raise ResultsError(f"{self.root} is not a dlqa result folder: its manifest.json is something else.")
        if version > FORMAT_VERSION:
            raise ResultsError(
                f"{self.root} has format version {version}, and this dlqa reads up to {FORMAT_VERSION}. Upgrade dlqa."
            )
        return manifest


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise ResultsError(f"Cannot read {path}: {error}") from error


def read_stops(layout: Layout) -> dict[tuple[str, str, str], int]:
    """Return the number of runs after which each cell was precise enough, by stopping rule, model and procedure."""
    return {
        (each["rule"], each["model_id"], each["procedure_id"]): each["runs"]
        for each in read_lines(layout.stops, *STOP_KEYS)
    }


def read_lines(path: Path, *keys: str) -> Iterator[Any]:
    """Yield the records of a JSON Lines file, if there is one. A line that lacks one of the keys is passed over."""
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        for line in file:
            with contextlib.suppress(ValueError):
                if isinstance(record := json.loads(line), dict) and record.keys() >= set(keys):
                    yield record
