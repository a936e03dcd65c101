"""Files in the format of PyTorch before 1.6, which `torch.load` opens only by running whatever code they hold.

Such a file is five pickles, and then the bytes of each storage. Here the pickles can make nothing but plain data.
"""

import pickle
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import torch

_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_NUMBER_TYPES = {"FloatStorage": "<f4", "HalfStorage": "<f2", "DoubleStorage": "<f8", "LongStorage": "<i8"}


class _View(NamedTuple):
    """A tensor, as a part of a storage."""

    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _DataUnpickler(pickle.Unpickler):
    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file, encoding="latin-1")
        self.number_types: dict[str, str] = {}  # by storage

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda storage, offset, shape, strides, *_: _View(storage, offset, shape, strides)
            case "torch" | "torch.cuda", _ if name in _NUMBER_TYPES:
                return _NUMBER_TYPES[name]
        raise pickle.UnpicklingError(f"it holds {module}.{name}")

    def persistent_load(self, saved: Any) -> str:
        _, number_type, storage, _device, _length, part_of_another = saved
        if number_type not in _NUMBER_TYPES.values() or part_of_another:
            raise pickle.UnpicklingError("it holds an unknown kind of storage")
        self.number_types[storage] = number_type
        return str(storage)


def load_old_torch_file(file: BinaryIO) -> Any:
    """What was saved, with the tensors in its dicts on the CPU. Anything but such data raises an error."""
    if _DataUnpickler(file).load() != _MAGIC_NUMBER:
        raise pickle.UnpicklingError("PyTorch did not write it")
    _protocol, _system = _DataUnpickler(file).load(), _DataUnpickler(file).load()
    unpickler = _DataUnpickler(file)
    content = unpickler.load()
    storages = {}
    for storage in _DataUnpickler(file).load():
        length = int.from_bytes(file.read(8), "little")
        values = np.fromfile(file, unpickler.number_types[storage], count=length)
        storages[storage] = torch.from_numpy(values)

    def with_tensors(value: Any) -> Any:
        if isinstance(value, _View):  # one that reaches past its storage is refused
            return storages[value.storage].as_strided(value.shape, value.strides, value.offset)
        return {key: with_tensors(inner) for key, inner in value.items()} if isinstance(value, Mapping) else value

    return with_tensors(content)
