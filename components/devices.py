"""Where networks run, at which precision, and how many images at a time."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice

import torch

from camoflow.components.errors import CamoflowError
from camoflow.components.support.progress import track
from camoflow.components.support.runtime import WORKER_NUMBER
from camoflow.components.support.threads import batches, in_threads

_GPU_BATCH = 16
_ROOMY_GPU_BYTES = 10 * 2**30  # a training's features take up to about 3 GB
_MAX_LANES = 4  # a lane is a thread that runs a network, and each holds a whole image's activations


def choose_device(name: str = "auto") -> torch.device:
    """The device called `name`. "auto" is a CUDA GPU if there is one, and otherwise the CPU."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if name == "auto":
        # Other accelerators lack some of the operations that we use, so they have to be asked for.
        name = "cuda" if accelerator and accelerator.type == "cuda" else "cpu"
    available = ["cpu"]
    if accelerator:
        available.append(accelerator.type)
        available += [f"{accelerator.type}:{index}" for index in range(torch.accelerator.device_count())]
    if name not in available:
        raise CamoflowError(f"The device '{name}' is not available here. Choose from: auto, {', '.join(available)}.")
    # Each process of a training group, and each of a machine's workers, takes a GPU of its own.
    if name.startswith("cuda") and "LOCAL_RANK" in os.environ:
        return torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    if name == "cuda" and WORKER_NUMBER in os.environ:
        return torch.device("cuda", int(os.environ[WORKER_NUMBER]) % torch.accelerator.device_count())
    return torch.device(name)


def device_to_hold_on(device: torch.device) -> torch.device:
    """Where to keep what every epoch reads: on the GPU that trains if it is large, and otherwise in main memory."""
    is_roomy = device.type == "cuda" and torch.cuda.get_device_properties(device).total_memory >= _ROOMY_GPU_BYTES
    return device if is_roomy else torch.device("cpu")


def require_a_gpu_each(processes: int, device: torch.device) -> None:
    """Processes that train together cannot share a GPU."""
    gpus = torch.accelerator.device_count()
    if device.type == "cuda" and processes > gpus:
        raise CamoflowError(f"{processes} processes need a GPU each, and this machine has {gpus}. Ask for fewer.")


def try_out(device: torch.device) -> None:
    """PyTorch lists a GPU even if it has no code for that card, which shows only when something runs."""
    try:
        ones = torch.ones(1, 1, 8, 8, device=device, dtype=fast_dtype(device))
        (torch.conv2d(ones, ones) @ ones[..., :1, :]).relu().sum().item()
    except RuntimeError as error:
        raise CamoflowError(
            f"PyTorch {torch.__version__} cannot compute on {device} ({str(error).splitlines()[0]}). "
            "Update the driver, or install a PyTorch build for this card."
        ) from error


def group_size() -> int:
    """How many processes train together, whether camoflow or `accelerate launch` started them."""
    return int(os.environ.get("WORLD_SIZE", "1"))


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it, and otherwise float32, which is faster than emulating it."""
    if device.type == "cuda":
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_bfloat16 = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if has_bfloat16 else torch.float32


def mixed_precision(device: torch.device) -> torch.autocast:
    """A context in which networks run in the device's `fast_dtype`."""
    return torch.autocast(device.type, torch.bfloat16, enabled=fast_dtype(device) == torch.bfloat16)


def on_device[Item, Result](
    work: Callable[[list[Item]], Iterable[Result]], items: Iterable[Item], device: torch.device, in_lanes: bool = True
) -> Iterator[Result]:
    """Run a network over many items, without gradients, in the way that suits the device.

    A GPU takes batches. A CPU gains nothing from those, so it takes single items in several threads ("lanes"):
    its cores do more with an item each than by sharing every operation.

    Args:
        work: Takes a batch of items, and gives one result for each.
        items: They are read as they are needed.
        device: Where `work` runs its network.
        in_lanes: Whether `work` may be called from several threads at once.

    Returns:
        The results, in the order of the items.
    """
    is_cpu = device.type == "cpu"
    threads = torch.get_num_threads()
    most_lanes = min(threads, _MAX_LANES) if in_lanes and is_cpu else 1
    # Look ahead, because a lane without an item would leave its share of the cores idle.
    remaining = iter(items)
    first_items = list(islice(remaining, most_lanes))
    lanes = max(1, len(first_items))

    @torch.no_grad()
    def run(batch: list[Item]) -> list[Result]:
        if lanes > 1:
            _use_threads(threads // lanes)
        return list(work(batch))

    item_batches = batches(chain(first_items, remaining), size=1 if is_cpu else _GPU_BATCH)
    try:
        yield from chain.from_iterable(in_threads(run, item_batches, workers=lanes))
    finally:
        if lanes > 1:
            torch.set_num_threads(threads)  # new threads start with the count that was set last


def each_on_device[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], device: torch.device, description: str
) -> Iterator[Result]:
    """`batches_on_device` for items that each fill a batch by themselves, such as a frame with its tiles."""
    return batches_on_device(partial(map, work), items, device, description)


def batches_on_device[Item, Result](
    work: Callable[[list[Item]], Iterable[Result]], items: Sequence[Item], device: torch.device, description: str
) -> Iterator[Result]:
    """`on_device` with a progress bar called `description`."""
    return track(on_device(work, items, device), description, total=len(items))


def _use_threads(count: int) -> None:
    if torch.get_num_threads() != count:  # setting it empties oneDNN's cache of kernels
        torch.set_num_threads(count)
