"""The mutation `all` lets a fuzzer use every mutator."""

from collections.abc import Sequence
from dataclasses import dataclass

from dlqa_core.generators.mutators.base import Mutation, Mutator


@dataclass(frozen=True, kw_only=True)
class EveryMutator(Mutation):
    """Each mutant comes from a random one of the eight mutators, among those that its chain still allows."""

    name = "all"

    def mutators(self) -> Sequence[Mutator]:
        return [each(validity=self.validity) for each in Mutation.available().values() if issubclass(each, Mutator)]
