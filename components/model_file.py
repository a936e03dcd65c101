"""A model as one file that works on any machine, offline: a ZIP of a self-contained checkpoint, with no pickle."""

import json
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

import torch
from safetensors import SafetensorError

from camoflow.components.checkpoint import read_description
from camoflow.components.datasets.foreign_photos import UNRECORDED, as_record, from_record
from camoflow.components.datasets.sample import Sample
from camoflow.components.errors import CamoflowError
from camoflow.components.model import Model
from camoflow.components.self_contained import load_self_contained, save_self_contained
from camoflow.components.support import archive, checksums
from camoflow.components.support.hashing import digest

FORMAT = 1
_HEADER = "camoflow.json"
_TRAINING_PHOTOS = "training_photos.json"
_MEMBER_NAMES = re.compile(
    r"(camoflow|checksums|model|training_photos)\.json"
    r"|(weights|probe)\.safetensors"
    r"|[A-Za-z_][A-Za-z0-9_]{0,99}/(config\.json|model\.safetensors)"  # a pretrained network, by its setting's name
)
_ZIP_START = b"PK\x03\x04"
_COPY_AGAIN = "Copy or export it again."
# What json, torch, timm and safetensors raise for content that is not what they expect.
_MALFORMED = (ArithmeticError, AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)


@dataclass(frozen=True, kw_only=True)
class ModelFile:
    """What a model file holds."""

    model: Model[Any]  # ready to predict
    architecture: str
    seen: tuple[Sample, ...]  # what is known of its training photos, as in `foreign_photos`
    fingerprint: str  # stands for all of the file's content


def write_model_file(model: Model[Any], architecture: str, file: Path, seen: Sequence[Sample] | None = None) -> None:
    """Write a model and the pretrained networks that it needs to `file`, whole or not at all.

    Args:
        model: A model that is ready to predict.
        architecture: Its name in the table of models.
        file: Where to write.
        seen: The samples that it learned from, if their thumbprints are to travel with it.
    """
    with tempfile.TemporaryDirectory(prefix="camoflow-") as scratch:
        folder = Path(scratch)
        (folder / _HEADER).write_text(json.dumps({"format": FORMAT, "camoflow": version("camoflow")}))
        if seen is not None:
            (folder / _TRAINING_PHOTOS).write_text(json.dumps(as_record(seen)))
        try:
            save_self_contained(model, architecture, folder)
            archive.pack(folder, file)
        except CamoflowError as error:
            raise CamoflowError(f"This model cannot be written to '{file}'. {error}") from error


def read_model_file(file: Path, device: torch.device) -> ModelFile:
    """Check a model file and load its model onto `device`. Nothing is fetched, and no other file is read.

    The file is unpacked into a temporary folder. Frozen networks are loaded from there when they are first needed,
    so the folder lasts as long as the model does.

    Raises:
        CamoflowError: If the file is no model file, is damaged or too new, or points at anything outside itself.
    """
    if not file.is_file():
        raise CamoflowError(f"There is no file '{file}'. Expected one that `camoflow export-model` wrote.")
    folder = Path(tempfile.mkdtemp(prefix="camoflow-"))
    try:
        _unpack(file, folder)
        content = _load(folder, device)
    except BaseException as error:
        shutil.rmtree(folder)
        if isinstance(error, CamoflowError):
            raise CamoflowError(f"'{file}' cannot be used as a model. {error}") from error
        raise
    weakref.finalize(content.model, shutil.rmtree, folder, ignore_errors=True)
    return content


def _unpack(file: Path, folder: Path) -> None:
    with _opened(file) as zip_file:
        _require_known_format(zip_file)
        archive.unpack(zip_file, folder, _MEMBER_NAMES)
    changed = checksums.differences(folder)
    if changed:
        raise CamoflowError(f"Its {changed[0]!r:.100} is not what was exported. {_COPY_AGAIN}")


@contextmanager
def _opened(file: Path) -> Iterator[ZipFile]:
    with file.open("rb") as stream:
        if stream.read(len(_ZIP_START)) != _ZIP_START:
            raise _not_a_model_file()
        if not is_zipfile(stream):  # a ZIP's list of contents is at its end
            raise CamoflowError(f"It is cut short. {_COPY_AGAIN}")
        try:
            with ZipFile(stream) as zip_file:
                yield zip_file
        except archive.DAMAGE as error:
            raise CamoflowError(f"It is damaged ({error}). {_COPY_AGAIN}") from error


def _require_known_format(zip_file: ZipFile) -> None:
    if _HEADER not in zip_file.namelist():
        raise _not_a_model_file()
    header = json.loads(archive.read_member(zip_file, _HEADER))
    if not (isinstance(header, dict) and isinstance(header.get("format"), int)):
        raise _not_a_model_file()
    if header["format"] > FORMAT:
        raise CamoflowError(f"It has format {header['format']}, from a newer camoflow. Upgrade to use it.")


def _load(folder: Path, device: torch.device) -> ModelFile:
    try:
        model = load_self_contained(folder)
        seen = _training_photos(folder, model)
    except (*_MALFORMED, FileNotFoundError, SafetensorError) as error:
        reason = str(error).replace(f"{folder}/", "").partition("\n")[0]
        raise CamoflowError(
            f"Its contents do not make a model ({type(error).__name__}: {reason:.200}). "
            "If a newer camoflow wrote it, upgrade. Otherwise export it again."
        ) from error
    return ModelFile(
        model=model.placed_on(device),
        architecture=read_description(folder)["architecture"],
        seen=seen,
        fingerprint=digest(checksums.hashes_below(folder)),
    )


def _training_photos(folder: Path, model: Model[Any]) -> tuple[Sample, ...]:
    if (folder / _TRAINING_PHOTOS).exists():
        return from_record(json.loads((folder / _TRAINING_PHOTOS).read_bytes()))
    return (UNRECORDED,) if model.needs_training else ()


def _not_a_model_file() -> CamoflowError:
    return CamoflowError("Expected a file that `camoflow export-model MODEL --out FILE.camoflow` wrote.")
