"""A folder as one plain ZIP file, and back. An archive may come from anyone, so nothing in it is taken on trust."""

import re
import shutil
from pathlib import Path
from zipfile import ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from camoflow.components.errors import CamoflowError
from camoflow.components.support.files import scratch_beside

MAX_BYTES = 16_000_000_000
MAX_JSON_BYTES = 200_000_000  # these are read into memory whole
_MAX_MEMBERS = 100
_CHUNK_BYTES = 1 << 20
# What zipfile raises for a damaged archive. A wrong offset gives a ValueError, and an encrypted member a RuntimeError.
DAMAGE = (BadZipFile, EOFError, ValueError, RuntimeError)


def pack(folder: Path, file: Path) -> None:
    """Write all files below `folder` to `file`, whole or not at all.

    Times and permissions are left out, so the same content gives the same bytes. Nothing is compressed.
    """
    sources = sorted(path for path in folder.rglob("*") if path.is_file())
    members = [ZipInfo(source.relative_to(folder).as_posix()) for source in sources]
    for member, source in zip(members, sources, strict=True):
        member.file_size = source.stat().st_size
    _require_within_limits(members)
    with scratch_beside(file) as scratch:
        with ZipFile(scratch, "w") as archive:
            for member, source in zip(members, sources, strict=True):
                with source.open("rb") as reader, archive.open(member, "w") as writer:
                    shutil.copyfileobj(reader, writer, _CHUNK_BYTES)
        scratch.replace(file)


def read_member(archive: ZipFile, name: str) -> bytes:
    """The content of one JSON file in an archive."""
    _require_as_packed([archive.getinfo(name)])
    return archive.read(name)


def unpack(archive: ZipFile, folder: Path, allowed_names: re.Pattern[str]) -> None:
    """Write an archive's files into `folder`, once all their names and sizes have been checked.

    Args:
        archive: Made by `pack`.
        folder: An empty folder.
        allowed_names: What each name must match in full. It must rule out names that lead out of the folder.
    """
    members = archive.infolist()
    _require_as_packed(members)
    for member in members:
        if not allowed_names.fullmatch(member.filename):
            raise CamoflowError(f"It holds {member.filename!r:.100}, which is no part of a model.")
    for member in members:
        target = folder / member.filename
        target.parent.mkdir(exist_ok=True)
        with archive.open(member) as reader, target.open("wb") as writer:
            shutil.copyfileobj(reader, writer, _CHUNK_BYTES)


def _require_as_packed(members: list[ZipInfo]) -> None:
    _require_within_limits(members)
    for member in members:
        if member.header_offset < 0:
            raise BadZipFile("a part of it is missing")
        if member.compress_type != ZIP_STORED:  # a small compressed file could fill the disk or the memory
            raise CamoflowError("It is compressed, so it has been repacked. Use the file as it was exported.")


def _require_within_limits(members: list[ZipInfo]) -> None:
    if len(members) > _MAX_MEMBERS:
        raise CamoflowError(f"It holds {len(members):,} files, and the limit is {_MAX_MEMBERS}.")
    total_bytes = sum(member.file_size for member in members)
    if total_bytes > MAX_BYTES:
        raise CamoflowError(f"It holds {total_bytes:,} bytes, and the limit is {MAX_BYTES:,}.")
    for member in members:
        name = f"{member.filename!r:.100}"
        if member.filename.endswith(".json") and member.file_size > MAX_JSON_BYTES:
            raise CamoflowError(f"Its {name} has {member.file_size:,} bytes, and the limit is {MAX_JSON_BYTES:,}.")
