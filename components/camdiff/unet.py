"""Changes to a diffusers UNet that make it faster and leave its output alone."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn

from camoflow.components.nn.compilation import compiled


class _PerPrompt(nn.Module):
    """Stands in for a projection of the prompt, which is the same in every step."""

    def __init__(self, projection: nn.Module) -> None:
        super().__init__()
        self.projection = projection
        self.output = torch.empty(0)

    def forward(self, prompts: Tensor) -> Tensor:
        return self.output


def reuse_keys_and_values(unet: Any) -> None:
    """Cross-attention then projects a batch's prompts once, instead of once a step."""
    projections = []
    for attention in [module for module in unet.modules() if getattr(module, "is_cross_attention", False)]:
        attention.to_k, attention.to_v = _PerPrompt(attention.to_k), _PerPrompt(attention.to_v)
        projections += [attention.to_k, attention.to_v]
    projected = None

    def project(module: nn.Module, args: Any, kwargs: dict[str, Any]) -> None:
        nonlocal projected
        if (prompts := kwargs["encoder_hidden_states"]) is not projected:
            for stand_in in projections:
                stand_in.output = stand_in.projection(prompts)
            projected = prompts

    unet.register_forward_pre_hook(project, with_kwargs=True)


def compile_unet(unet: Any, batch_sizes: Collection[int]) -> None:
    """Batches of other sizes, such as a job's last, run as they did: compiling for each would take minutes."""
    plain = type(unet).forward.__get__(unet.to(memory_format=torch.channels_last))
    fast = compiled(lambda *args, **kwargs: plain(*args, **kwargs)[0], unet.device)

    def forward(latents: Tensor, *args: Any, **kwargs: Any) -> Any:
        return (fast(latents, *args, **kwargs),) if len(latents) in batch_sizes else plain(latents, *args, **kwargs)

    unet.forward = forward
