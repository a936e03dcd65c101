"""Where networks run, and at which precision."""

import torch

from camoflow.components.errors import CamoflowError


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
