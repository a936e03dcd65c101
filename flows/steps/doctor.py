"""`doctor`."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from secrets import token_hex

from camoflow.components.errors import CamoflowError
from camoflow.infra.store.disk import DiskStorage
from camoflow.infra.store.storage import Storage
from camoflow.infra.workspace import Workspace

_LOW_DISK_BYTES = 5e9


@dataclass(frozen=True)
class Check:
    ok: bool
    essential: bool  # if not, only some feature needs it
    detail: str  # on failure, how to fix it


def doctor(workspace: Workspace) -> dict[str, Check]:
    """Check weights, device, storage and MongoDB. It downloads no weights and starts no server."""
    from camoflow.components.camdiff.settings import DiffusionSettings
    from camoflow.components.pseudo.settings import PseudoSettings

    weights = {
        "facebook/dinov2-small": ("backbone", True),
        "facebook/dinov2-base": ("backbone", True),
        PseudoSettings.segmenter: ("segmenter", False),
        DiffusionSettings.inpainter: ("inpainter", False),
        DiffusionSettings.gate: ("gate", False),
    }
    checks: dict[str, tuple[Callable[[], str], bool]] = {
        "storage": (partial(_storage, workspace), True),
        "disk": (partial(_disk, workspace), False),
    }
    checks |= {"device": (_device, False), "mongodb": (_mongodb, False)}
    checks |= {
        source: (partial(_weights, source, setting), essential) for source, (setting, essential) in weights.items()
    }
    found = {}
    for name, (check, essential) in checks.items():
        try:
            found[name] = Check(True, essential, check())
        except (CamoflowError, OSError) as error:
            found[name] = Check(False, essential, str(error))
    return found


def _storage(workspace: Workspace) -> str:
    try:
        with _storage_to_try(workspace) as storage:
            key = f"leases/doctor/{token_hex(8)}"
            created = storage.create(key, b"first"), storage.create(key, b"second")
            storage.delete(key)
    except OSError as error:
        raise CamoflowError(f"{error}. Set CAMOFLOW_HOME or CAMOFLOW_STORE to a folder that you can write.") from error
    if created != (True, False):
        raise CamoflowError(
            "It ignores conditional writes, which publishing needs. Use a server that has If-None-Match."
        )
    return f"{workspace.store_location} can be written"


@contextmanager
def _storage_to_try(workspace: Workspace) -> Iterator[Storage]:
    """The store; or if there is none yet, a passing folder on the disk that it would be on."""
    if workspace.has_store:
        yield workspace.store.storage
    else:
        with tempfile.TemporaryDirectory(dir=_nearest_existing(Path(workspace.store_location))) as scratch:
            yield DiskStorage(Path(scratch))


def _nearest_existing(path: Path) -> Path:
    return next(folder for folder in (path, *path.parents) if folder.exists())


def _disk(workspace: Workspace) -> str:
    free = shutil.disk_usage(_nearest_existing(workspace.root)).free
    if free < _LOW_DISK_BYTES:
        raise CamoflowError(f"Only {free / 1e9:.1f} GB are free. Run `camoflow gc`, or move CAMOFLOW_HOME.")
    return f"{free / 1e9:.0f} GB are free"


def _device() -> str:
    from camoflow.components.devices import choose_device, fast_dtype, try_out

    device = choose_device()
    if device.type == "cpu":
        raise CamoflowError(
            f"No GPU; the CPU computes in {fast_dtype(device)}. That suits dinocod, exemplar and --generator paste. "
            "If there is a GPU, install its driver and a PyTorch build for it."
        )
    try_out(device)
    return f"{device}, computing in {fast_dtype(device)}"


def _mongodb() -> str:
    from camoflow.infra.services.mongodb import describe_database

    return describe_database()


def _weights(source: str, setting: str) -> str:
    from huggingface_hub import hf_hub_download

    from camoflow.components.nn.weights import prepare_hub

    prepare_hub()
    try:
        hf_hub_download(source, "model_index.json" if setting == "inpainter" else "config.json")
    except (OSError, ValueError) as error:
        raise CamoflowError(
            f"It cannot be fetched ({type(error).__name__}). Download it elsewhere, and give its folder as the "
            f"setting '{setting}'."
        ) from error
    return "cached, or can be fetched"
