"""A command's results appear in their folder together, and never over earlier ones."""

import json
import shutil
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from camoflow.components.errors import CamoflowError
from camoflow.components.support.files import write_whole

_UNFINISHED = ".camoflow-partial"
_BEING_MOVED = "moving.json"


def refuse_clashes(out: Path, entries: Iterable[str], names: Iterable[str] = ()) -> None:
    """Before anything is written: `entries` must be new in `out`, and `names` must differ in more than case."""
    if out.exists() and not out.is_dir():
        raise CamoflowError(f"'{out}' is a file; expected a folder. Choose another --out.")
    left_by_a_killed_run = _half_moved(out)
    for entry in entries:
        if (out / entry).exists() and entry not in left_by_a_killed_run:
            raise CamoflowError(f"'{out / entry}' already exists. Remove it, or choose another --out.")
    for name, count in Counter(name.lower() for name in names).items():
        if count > 1:
            raise CamoflowError(f"{count} inputs would all be written as '{name}'. Rename them so that they differ.")


@contextmanager
def whole_output(out: Path, entries: Collection[str], names: Iterable[str] = ()) -> Iterator[Path]:
    """A hidden folder to write `entries` to. They move into `out` if the block ends well, and vanish if not."""
    refuse_clashes(out, entries, names)
    out_is_new = not out.exists()
    unfinished = out / _UNFINISHED
    files = unfinished / "files"
    unfinished.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(unfinished / "lock").acquire(blocking=False)
    except Timeout:
        raise CamoflowError(f"Another command is writing to '{out}'. Choose another --out.") from None
    try:
        with lock:
            _discard(out)
            files.mkdir()
            try:
                yield files
                _move_into_place(out)
            finally:
                _discard(out)
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)
        if out_is_new:
            with suppress(OSError):  # it holds the results
                out.rmdir()


def _move_into_place(out: Path) -> None:
    written = sorted(entry.name for entry in (out / _UNFINISHED / "files").iterdir())
    refuse_clashes(out, written)
    write_whole(out / _UNFINISHED / _BEING_MOVED, json.dumps(written).encode())
    for name in written:
        (out / _UNFINISHED / "files" / name).rename(out / name)
    (out / _UNFINISHED / _BEING_MOVED).unlink()


def _half_moved(out: Path) -> list[str]:
    """The entries of a run that ended while it was moving them into place."""
    record = out / _UNFINISHED / _BEING_MOVED
    moving = json.loads(record.read_bytes()) if record.exists() else []
    return [name for name in moving if not (out / _UNFINISHED / "files" / name).exists()]


def _discard(out: Path) -> None:
    files = out / _UNFINISHED / "files"
    for name in _half_moved(out):
        with suppress(FileNotFoundError):
            (out / Path(name).name).rename(files / Path(name).name)
    (out / _UNFINISHED / _BEING_MOVED).unlink(missing_ok=True)
    shutil.rmtree(files, ignore_errors=True)
