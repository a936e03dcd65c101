"""Where networks run, at which precision, and how many images at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice

import torch

from camoflow.components.errors import CamoflowError
from camoflow.components.support.progress import track
from camoflow.components.support.threads import Item, Result, batches, in_threads

_GPU_BATCH = 16
_MAX_LANES = 4  # each holds a whole image's activations


def choose_device(name: str = "auto") -> torch.device:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if name == "auto":
        # Other accelerators lack some of the operations that we use, so they have to be asked for.
        return torch.device("cuda" if accelerator and accelerator.type == "cuda" else "cpu")
    available = ["cpu"]
    if accelerator:
        available += [accelerator.type, *(f"{accelerator.type}:{i}" for i in range(torch.accelerator.device_count()))]
    if name not in available:
        raise CamoflowError(f"The device '{name}' is not available here. Choose from: auto, {', '.join(available)}.")
    return torch.device(name)


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it; emulating it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def mixed_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=fast_dtype(device) == torch.bfloat16)


def on_device(
    work: Callable[[list[Item]], Iterable[Result]], items: Iterable[Item], device: torch.device, in_lanes: bool = True
) -> Iterator[Result]:
    """Run a network without gradients, in order: in batches on a GPU, and on a CPU on single items side by side.

    A CPU gains nothing from batches, and its cores do more on an item each than by sharing every operation.
    """
    threads, remaining = torch.get_num_threads(), iter(items)
    first = list(islice(remaining, min(threads, _MAX_LANES) if in_lanes and device.type == "cpu" else 1))
    lanes = max(1, len(first))

    @torch.no_grad()
    def run(batch: list[Item]) -> list[Result]:
        if lanes > 1:
            _use_threads(threads // lanes)
        return list(work(batch))

    groups = batches(chain(first, remaining), 1 if device.type == "cpu" else _GPU_BATCH)
    try:
        yield from chain.from_iterable(in_threads(run, groups, lanes))
    finally:
        if lanes > 1:
            torch.set_num_threads(threads)  # what new threads start with


def each_on_device(
    work: Callable[[Item], Result], items: Sequence[Item], device: torch.device, description: str
) -> Iterator[Result]:
    """`on_device` for work that takes one item at a time, with progress."""
    return track(on_device(partial(map, work), items, device), description, len(items))


def _use_threads(count: int) -> None:
    if torch.get_num_threads() != count:  # setting it empties oneDNN's cache of kernels
        torch.set_num_threads(count)
