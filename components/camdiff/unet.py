"""Changes to a diffusers UNet that make it faster and leave its output alone."""

from collections.abc import Collection
from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn

from camoflow.components.nn.compilation import compiled


class _StoredProjection(nn.Module):
    """Takes the place of a projection of the prompts, whose output is the same in every denoising step."""

    def __init__(self, projection: nn.Module) -> None:
        super().__init__()
        self.projection = projection
        self.output = torch.empty(0)

    def store(self, prompts: Tensor) -> None:
        self.output = self.projection(prompts)

    def forward(self, prompts: Tensor) -> Tensor:
        return self.output


def reuse_keys_and_values(unet: Any) -> None:
    """Make cross-attention project a batch's prompts to keys and values once, instead of once a step."""
    cross_attentions = [module for module in unet.modules() if getattr(module, "is_cross_attention", False)]
    projections = []
    for attention in cross_attentions:
        attention.to_k = _StoredProjection(attention.to_k)
        attention.to_v = _StoredProjection(attention.to_v)
        projections += [attention.to_k, attention.to_v]
    stored_prompts = None

    def store_if_prompts_changed(module: nn.Module, args: Any, kwargs: dict[str, Any]) -> None:
        nonlocal stored_prompts
        prompts = kwargs["encoder_hidden_states"]
        if prompts is not stored_prompts:
            for projection in projections:
                projection.store(prompts)
            stored_prompts = prompts

    unet.register_forward_pre_hook(store_if_prompts_changed, with_kwargs=True)


def compile_unet(unet: Any, batch_sizes: Collection[int]) -> None:
    """Compile the UNet for these batch sizes.

    Batches of other sizes, such as a run's last, stay uncompiled: compiling for each would take minutes.
    """
    unet.to(memory_format=torch.channels_last)
    # The class's own method, because `unet.forward` may be the result of an earlier call.
    eager_forward = MethodType(type(unet).forward, unet)

    def predict_noise(*args: Any, **kwargs: Any) -> Tensor:
        noise: Tensor = eager_forward(*args, **kwargs)[0]
        return noise

    compiled_predict_noise = compiled(predict_noise, unet.device)

    def forward(latents: Tensor, *args: Any, **kwargs: Any) -> Any:
        if len(latents) in batch_sizes:
            return (compiled_predict_noise(latents, *args, **kwargs),)  # the pipeline expects a tuple
        return eager_forward(latents, *args, **kwargs)

    unet.forward = forward
