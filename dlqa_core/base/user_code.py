"""Load `file.py:name` or `module:name`, so that it can be identified and sent to a worker that lacks the file."""

import ast
import atexit
import importlib
import io
import shutil
import sys
import tempfile
import tokenize
import traceback
import types
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path
from typing import Any

from dlqa_core.base.errors import InputError, unknown
from dlqa_core.base.identity import digest
from dlqa_core.base.local_paths import LocalPath

OUR_PACKAGES = ("dlqa", "dlqa_core", "sweeps", "analysis")
_loaded: dict[str, types.ModuleType] = {}
# The source of files that exist only in this process, such as one made from a notebook's cells.
_unsaved: dict[Path, str] = {}


@dataclass(frozen=True)
class Reference:
    """A reference points to an object in the user's code, and carries that code with it.

    Pickling it sends `files`: the object's own source, then the neighbours that it imports. With `module` set, the
    object is part of an installed package, which every worker must have too.
    """

    spec: str
    attribute: str
    files: tuple[tuple[str, str], ...]
    module: str = ""

    def load(self) -> Any:
        """Return the object, first running its code if this process has not done so."""
        module = importlib.import_module(self.module) if self.module else _loaded.get(digest(self.files))
        if module is None:
            folder = Path(tempfile.mkdtemp(prefix="dlqa-code"))
            atexit.register(shutil.rmtree, folder, ignore_errors=True)
            for name, source in self.files:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_text(source, encoding="utf-8")
            module = _execute(self.files, folder)
        return _attribute(module, self.attribute, self.files[0][0])

    def identity(self) -> str:
        """Hash the code that the object can reach, leaving out comments and its file's other definitions."""
        (_, source), *neighbours = self.files
        reached = _reachable(ast.parse(source), self.attribute.split(".")[0])
        return digest(self.attribute, reached, [(name, ast.unparse(ast.parse(text))) for name, text in neighbours])


def is_reference(name: str) -> bool:
    return ":" in name


def spec_of_source(source: str, attribute: str, folder: Path) -> str:
    """Return a spec that names an object in some source, as if that were a file in `folder`."""
    path = folder.resolve() / f"{attribute}-{digest(source)[:8]}.py"
    _unsaved[path] = source
    return f"{path}:{attribute}"


def refer_to(spec: str, folder: Path) -> Reference:
    """Run the code, and refer to the object. A file, or a module that is not installed, is looked for in `folder`."""
    where, attribute, path = _located(spec, folder)
    with blaming(f"Loading {where}"):
        if path is None:
            reference = _in_package(spec, where, attribute, folder)
        elif not path.is_file() and path not in _unsaved:
            raise InputError(f"There is no file {path}.")
        else:
            files = tuple(_with_neighbours(path).items())
            _execute(files, path.parent)
            kept = f"code/{digest(files)[:12]}"
            copies = {f"{kept}/{name}": _saved(source) for name, source in files}
            own_spec = LocalPath(f"{path}:{attribute}", f"{kept}/{path.name}:{attribute}", copies)
            reference = Reference(own_spec, attribute, files)
        reference.load()
    return reference


def _saved(source: str) -> bytes:
    """Return source as a file, in the encoding that it declares."""
    return source.encode(tokenize.detect_encoding(io.BytesIO(source.encode()).readline)[0])


def load_together(specs: Sequence[str], folder: Path) -> list[Any]:
    """Return the objects that `specs` name. A file runs once, even if several name it or one file imports another."""
    located = {spec: _located(spec, folder) for spec in specs}
    imported: dict[Path | None, dict[str, str]] = {}
    for where, _, path in located.values():
        with blaming(f"Loading {where}"):
            imported[path] = _with_neighbours(path) if path and path.is_file() else {}
    modules: dict[Path | None, types.ModuleType] = {}
    found = {}
    # A file that imports another has more files, and so goes first.
    for spec in sorted(located, key=lambda spec: -len(imported[located[spec][2]])):
        _, attribute, path = located[spec]
        if path and path in modules:
            found[spec] = _attribute(modules[path], attribute, path.name)
            continue
        reference = refer_to(spec, folder)
        found[spec] = reference.load()
        if path:
            modules[path] = _loaded[digest(reference.files)]
            for name, _ in reference.files[1:]:
                if neighbour := sys.modules.get(name.removesuffix(".py").replace("/", ".")):
                    modules[path.parent / name] = neighbour
    return [found[spec] for spec in specs]


def _located(spec: str, folder: Path) -> tuple[str, str, Path | None]:
    """Split a spec into where and what, and add the file, which is None for a module of an installed package."""
    where, _, attribute = spec.rpartition(":")
    if not where or not attribute:
        raise InputError(f"{spec!r} should be file.py:name or module:name.")
    path = (folder / Path(where).expanduser()).resolve() if where.endswith(".py") else _find(where, folder)
    return where, attribute, path


def _attribute(module: types.ModuleType, attribute: str, file: str) -> Any:
    found: Any = module
    for part in attribute.split("."):
        if not hasattr(found, part):
            raise unknown(f"name in {file}", part, [each for each in dir(found) if each[0] != "_"])
        found = getattr(found, part)
    return found


@contextmanager
def blaming(what: str) -> Iterator[None]:
    """Turn an error in the user's code into a message that names it, and the line of theirs that it came from."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise _blamed(what, error) from error


def call_model(model: Callable[..., Any], *inputs: Any) -> Any:
    """Call the user's model or preprocessing. By this frame, `blaming_model` tells their errors from dlqa's."""
    return model(*inputs)


@contextmanager
def blaming_model(what: str = "The model") -> Iterator[None]:
    """Do as `blaming` does, but only for an error inside the user's model. One in dlqa's own code goes on as it is."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        # Autograd runs the model's backward pass.
        entries = (call_model.__name__, "_engine_run_backward")
        if any(frame.name in entries for frame in traceback.extract_tb(error.__traceback__)):
            raise _blamed(what, error) from error
        raise


def _blamed(what: str, error: BaseException) -> InputError:
    ours = (f"{Path(__file__).parents[2] / package}/" for package in OUR_PACKAGES)
    library = (sys.prefix, sys.base_prefix, *ours, "<")
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(library)]
    where = f" at {Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""
    return InputError(f"{what} failed{where}: {type(error).__name__}: {error}")


def _find(module: str, folder: Path) -> Path | None:
    """Return the file of a module that is in no package, or None. Such a module can be sent like a named file."""
    places = (Path(place, f"{module}.py") for place in (str(folder), *sys.path))
    return next((path.resolve() for path in places if path.is_file()), None) if "." not in module else None


def _in_package(spec: str, name: str, attribute: str, folder: Path) -> Reference:
    """Import a module, and refer to its object by name, so that workers import it too."""
    _allow_imports_from(folder)
    module = importlib.import_module(name)
    # The object may only be passed on by this module, and defined in another.
    home = sys.modules.get(getattr(getattr(module, attribute, None), "__module__", name), module)
    path = Path(str(getattr(home, "__file__", "")))
    source = decode_source(path.read_bytes()) if path.suffix == ".py" else ""
    return Reference(spec, attribute, ((name, source),), name)


def _allow_imports_from(folder: Path) -> None:
    # Last, so that the user's `analysis.py` or `random.py` hides nothing.
    if str(folder.resolve()) not in sys.path:
        sys.path.append(str(folder.resolve()))


def _execute(files: tuple[tuple[str, str], ...], folder: Path) -> types.ModuleType:
    """Run the first of the files as a new module, which can import the others from `folder`."""
    (name, source), *neighbours = files
    key = digest(files)
    module = types.ModuleType(f"dlqa_own_{key}")
    module.__file__ = str(folder / name)
    for neighbour, _ in neighbours:
        # Another version, from another folder or from before an edit, may be loaded.
        other = sys.modules.pop(neighbour.removesuffix(".py").removesuffix("/__init__").replace("/", "."), None)
        if other and (old := str(Path(other.__file__ or "").parents[neighbour.count("/")])) in sys.path:
            sys.path.remove(old)
    _allow_imports_from(folder)
    importlib.invalidate_caches()
    sys.modules[module.__name__] = module  # dataclasses look their module up
    exec(compile(source, module.__file__, "exec"), vars(module))
    _loaded[key] = module
    return module


def _with_neighbours(path: Path) -> dict[str, str]:
    """Return the source of the file, and of all that it imports from its folder, by relative path."""
    files, waiting = {}, [path]
    while waiting:
        name = (current := waiting.pop()).relative_to(path.parent).as_posix()
        if name in files:
            continue
        files[name] = _unsaved.get(current) or decode_source(current.read_bytes())
        for node in ast.walk(ast.parse(files[name], name)):
            imported = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            imported += [node.module] if isinstance(node, ast.ImportFrom) and node.module and not node.level else []
            for top in {each.partition(".")[0] for each in imported}:
                waiting += sorted(_neighbour_files(path.parent, top))
    first, *others = files
    return {name: files[name] for name in (first, *sorted(others))}


def _neighbour_files(folder: Path, name: str) -> list[Path]:
    # Among installed modules, every library would count as a neighbour.
    if name in OUR_PACKAGES or name in sys.stdlib_module_names or folder.name in ("site-packages", "dist-packages"):
        return []
    if (folder / f"{name}.py").is_file():
        return [folder / f"{name}.py"]
    return list((folder / name).rglob("*.py")) if (folder / name / "__init__.py").is_file() else []


def _reachable(module: ast.Module, name: str) -> list[str]:
    """Return the source of the top-level statements that `name` may depend on."""
    names: set[str | None] = {name, None}
    kept: set[ast.stmt] = set()
    while added := [node for node in module.body if node not in kept and _defined_by(node) in names]:
        kept.update(added)
        names |= {each.id for node in added for each in ast.walk(node) if isinstance(each, ast.Name)}
    return [ast.unparse(node) for node in module.body if node in kept]


def _defined_by(node: ast.stmt) -> str | None:
    """Return the name that a statement defines, or None if the statement may have any other effect."""
    # Any other decorator might register it somewhere.
    if isinstance(node, ast.FunctionDef | ast.ClassDef) and all(
        "dataclass" in ast.unparse(each) for each in node.decorator_list
    ):
        return node.name
    if isinstance(node, ast.Assign) and len(node.targets) == 1 and isinstance(node.targets[0], ast.Name):
        return None if any(isinstance(each, ast.Call) for each in ast.walk(node.value)) else node.targets[0].id
    return None
