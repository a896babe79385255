"""A trained model together with what its tests need to know about it."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

from torch import Tensor

from dlqa_core.data.table import Split, Table
from dlqa_core.errors import Undefined
from dlqa_core.input_space import InputSpace
from dlqa_core.models.under_test import ModelUnderTest

T = TypeVar("T")

_MOST_REMEMBERED = 16


class Subject:
    """`training` is the split that this model was trained on, with its context's changes."""

    def __init__(self, model: ModelUnderTest, table: Table, training: Split) -> None:
        self.model = model
        self.table = table
        self.training = training
        self._remembered: OrderedDict[Hashable, Any] = OrderedDict()

    @cached_property
    def space(self) -> InputSpace:
        return InputSpace(self.table, self.model.device)

    def training_inputs(self) -> Tensor:
        return self.model.as_inputs(self.training.inputs)

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Share between cells what depends on the model alone, such as a fitted metric."""
        if key not in self._remembered:
            try:
                self._remembered[key] = compute()
            except Undefined as cause:
                self._remembered[key] = Undefined(str(cause))
            if len(self._remembered) > _MOST_REMEMBERED:
                self._remembered.popitem(last=False)
        value = self._remembered[key]
        if isinstance(value, Undefined):
            raise Undefined(str(value))
        return value
