"""Store a fitted estimator with skops which, unlike pickle, builds only the types that its reader allows."""

import io
import pydoc
import re
import zipfile
from collections.abc import Collection
from typing import Any

from dlqa_core.base.errors import InputError

# What fitted estimators hold, beside the types that skops allows by itself.
_ALLOWED = (
    "collections.OrderedDict",
    "collections.defaultdict",
    "functools.partial",
    "numpy.dtype",
    "sklearn.utils.validation.check_array",
)
_USER_MODULE = re.compile(rb"dlqa_own_[0-9a-f]{24}")


def estimator_file(estimator: Any) -> bytes:
    import skops.io  # it takes seconds to import

    return skops.io.dumps(estimator, compression=zipfile.ZIP_DEFLATED, compresslevel=1)


def read_estimator(content: bytes, packages: Collection[str] = ()) -> Any:
    """Load an estimator whose types are those of scikit-learn's own classes, or come from one of the `packages`."""
    import skops.io

    if own := next((each for each in packages if _USER_MODULE.fullmatch(each.encode())), None):
        content = _with_user_module(content, own)
    types = skops.io.get_untrusted_types(data=content)
    for name in types:
        package = name.partition(".")[0]
        is_own_class = package == "sklearn" and isinstance(pydoc.locate(name), type)
        if name not in _ALLOWED and package not in packages and not is_own_class:
            raise InputError(f"The stored estimator holds a {name}, which dlqa does not load, as it could run code.")
    return skops.io.loads(content, trusted=types)


def _with_user_module(content: bytes, module: str) -> bytes:
    """Point the user's own classes at their file as it is loaded now. Its module's name changes with any comment."""
    changed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(changed, "w") as target:
        for name in source.namelist():
            part = source.read(name)
            target.writestr(name, _USER_MODULE.sub(module.encode(), part) if name == "schema.json" else part)
    return changed.getvalue()
