"""Load the further sets of images, and the verdicts, that a dataset's cells need. Only the driver can read them."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from dlqa_core.base.errors import InputError
from dlqa_core.data.images import Data, Images
from dlqa_core.data.table_files import read_table
from dlqa_core.harness.auxiliary_images import AuxiliaryImages, FilePrerequisite
from dlqa_core.harness.prerequisites import Prerequisite, with_dependencies
from dlqa_core.manifold.verdicts import VerdictFile
from dlqa_core.models.weights import weights_file


class PrerequisiteFiles:
    """Keep the content of one dataset's file prerequisites, each of which is read once."""

    def __init__(self, data: Data, root: Path | None) -> None:
        self._data, self._root = data, root
        # By key, the id and the content of each.
        self.loaded: dict[str, tuple[str, bytes]] = {}

    def load(self, needed: Iterable[Prerequisite]) -> list[str]:
        """Load the files among `needed` and among what those need, and return their ids, which hash their content."""
        files = [each for each in with_dependencies(needed, self._data) if isinstance(each, FilePrerequisite)]
        for file in files:
            if file.key not in self.loaded:
                assert isinstance(self._data, Images)
                if isinstance(file, VerdictFile):
                    table = read_table(Path(file.source), expected=["test", "verdict"], text=["test", "verdict"])
                    content = weights_file(file.of_table(table, self._data))
                else:
                    assert isinstance(file, AuxiliaryImages)
                    content = weights_file(file.load(self._data, self._root))
                self.loaded[file.key] = f"{file.name}-{hashlib.sha256(content).hexdigest()[:24]}", content
        ids = sorted(self.loaded[each.key][0] for each in files)
        if len(set(ids)) < len(ids):
            sources = " and ".join(sorted(each.source for each in files))
            raise InputError(f"{sources} hold the same images. Those that a detector learns from cannot also score it.")
        return ids
