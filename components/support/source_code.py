"""Fingerprints of source code, so that a result is reused only while the code that made it is the same.

A module's fingerprint covers all that it imports from camoflow or from its author's own files, but not installed
libraries. Comments, docstrings and layout do not count.
"""

import ast
import sys
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

from camoflow.components.support.hashing import content_hash, digest

_INSTALLED_FOLDERS = {"site-packages", "dist-packages"}


@dataclass(frozen=True)
class _Module:
    hash: str
    imports: frozenset[str]


# A file that is edited while its module is loaded changes nothing until it is loaded again, with a new spec.
_loaded: dict[str, tuple[ModuleSpec, _Module]] = {}


def code_fingerprint(*definitions: object) -> str:
    """Stands for the code of these functions or classes of camoflow."""
    return modules_fingerprint([definition.__module__ for definition in definitions], packages=["camoflow"])


def modules_fingerprint(names: Iterable[str], packages: Collection[str]) -> str:
    """Stands for these modules and their imports.

    Imports are followed into `packages`, and into any other file that is neither installed nor part of camoflow.
    """
    hashes: dict[str, str] = {}
    visited: set[str] = set()
    waiting = list(names)
    while waiting:
        name = waiting.pop()
        if name in visited:
            continue
        visited.add(name)
        if _is_followed(name.partition(".")[0], packages) and (module := _read(name)):
            hashes[name] = module.hash
            waiting.extend(module.imports)
    return digest(hashes)


def _is_followed(package: str, packages: Collection[str]) -> bool:
    if package in packages:
        return True
    if package == "camoflow" or package in sys.stdlib_module_names:
        return False
    spec = _locate(package)
    place = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
    return bool(place) and _INSTALLED_FOLDERS.isdisjoint(Path(str(place)).parts)


def _locate(name: str) -> ModuleSpec | None:
    """Without importing anything, as `find_spec` would for a dotted name."""
    if name in sys.modules:
        spec: ModuleSpec | None = getattr(sys.modules[name], "__spec__", None)
        return spec
    parent_name, _, _ = name.rpartition(".")
    if not parent_name:
        return find_spec(name)
    parent = _locate(parent_name)
    folders = parent and parent.submodule_search_locations
    return PathFinder.find_spec(name, folders) if folders else None


def _read(name: str) -> _Module | None:
    """None if `name` is no file, as when it is a function that was imported from one."""
    spec = _locate(name)
    if spec is None or not spec.has_location:
        return None
    if name in _loaded and _loaded[name][0] is spec:
        return _loaded[name][1]
    file = Path(str(spec.origin))
    if file.suffix == ".py":
        tree = ast.parse(file.read_bytes())
        imports = frozenset(_imports_in(tree, spec.parent or ""))
        module = _Module(content_hash(_without_docstrings(tree).encode()), imports)
    else:
        module = _Module(content_hash(file.read_bytes()), frozenset())
    _loaded[name] = (spec, module)
    return module


def _statements_in(node: ast.AST) -> Iterator[ast.AST]:
    """At any depth. Leaving out expressions, which hold neither imports nor docstrings, saves most of the time."""
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _statements_in(child)


def _imports_in(tree: ast.Module, package: str) -> Iterator[str]:
    for node in _statements_in(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            yield source
            yield from (f"{source}.{alias.name}" for alias in node.names)


def _without_docstrings(tree: ast.Module) -> str:
    for node in _statements_in(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node, clean=False):
            del node.body[0]
    return ast.unparse(tree)
