"""Call a model that may be slow, paid for or remote: in small batches, again after a failure, and within a budget."""

import itertools
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from dlqa_core.base.errors import InputError
from dlqa_core.models.user.outputs import as_array

# The seconds before each further try. While dlqa is finding out what the model takes, most failures are meant.
_PAUSES = (0, 0.1, 0.2, 0.5, 1, 2, 4)
_PAUSES_WHILE_PROBING, _NETWORK_PAUSES_WHILE_PROBING = (0, 0), (0, 0.05, 0.1, 0.3, 0.5)
_PASSING_HTTP_STATUSES = (408, 429)


class OutOfQueries(Exception):
    """The next call would pass the limit on queries."""


@dataclass
class ModelCaller:
    """A caller makes every call to a model, and counts its queries. A query is one row sent, also in a failed call."""

    rows_per_call: int | None = None
    max_queries: int | None = None
    queries: int = 0
    is_probing: bool = True

    @property
    def queries_left(self) -> float:
        return math.inf if self.max_queries is None else self.max_queries - self.queries

    def spend(self, rows: int) -> None:
        if rows > self.queries_left:
            raise OutOfQueries
        self.queries += rows

    def batches(self, frame: pd.DataFrame) -> list[pd.DataFrame]:
        """Cut the rows into batches of even size, so that none is left alone where that can be avoided."""
        if len(frame) > self.queries_left:
            raise OutOfQueries
        if self.rows_per_call is None or len(frame) <= self.rows_per_call:
            return [frame]
        ends = np.linspace(0, len(frame), math.ceil(len(frame) / self.rows_per_call) + 1).round().astype(int)
        parts = [frame.iloc[start:end] for start, end in itertools.pairwise(ends)]
        return [each.reset_index(drop=True) for each in parts] if isinstance(frame.index, pd.RangeIndex) else parts

    def call(self, model: Callable[[pd.DataFrame], Any], batch: pd.DataFrame) -> Any:
        """Call the model, and again if it fails, so that a passing fault is taken for no more than that."""
        failures = 0
        while True:
            self.spend(len(batch))
            try:
                return model(batch)
            except InputError:
                raise
            except Exception as error:
                pauses = self._pauses(error)
                if failures >= len(pauses):
                    raise
                time.sleep(pauses[failures])
                failures += 1

    def _pauses(self, error: Exception) -> Sequence[float]:
        status = http_status(error)
        if status in range(400, 500) and status not in _PASSING_HTTP_STATUSES:
            return ()
        if not self.is_probing or status in _PASSING_HTTP_STATUSES:
            return _PAUSES
        return _NETWORK_PAUSES_WHILE_PROBING if status or isinstance(error, OSError) else _PAUSES_WHILE_PROBING


def http_status(error: BaseException | None) -> int | None:
    """Return the status of a failed request, as urllib, requests and httpx give it, or None for any other error."""
    status = getattr(error, "code", None) or getattr(getattr(error, "response", None), "status_code", None)
    return status if isinstance(status, int) and status >= 400 else None


def joined(outputs: Sequence[Any]) -> Any:
    """Join the outputs of several batches."""
    if len(outputs) == 1:
        return outputs[0]
    if isinstance(outputs[0], pd.DataFrame):
        return pd.concat(outputs)
    arrays = [as_array(each) for each in outputs]
    return torch.cat(arrays) if isinstance(arrays[0], torch.Tensor) else np.concatenate(arrays)
