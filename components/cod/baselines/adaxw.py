"""The optimiser of C2FNet's recipe, which PyTorch does not have."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import nn


class AdaXW(torch.optim.Optimizer):
    """AdaX (Li et al., 2020) with decoupled weight decay. Each gradient is first clamped, as C2FNet's script does.

    It differs from AdamW in its second moment, which grows by `growth` in each step instead of decaying.
    """

    def __init__(self, parameters: Iterable[nn.Parameter], rate: float) -> None:
        defaults = {"lr": rate, "weight_decay": 0.05, "momentum": 0.9, "growth": 1e-4, "clamp": 0.5}
        super().__init__(parameters, defaults)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            self._update(group)

    def _update(self, group: dict[str, Any]) -> None:
        rate, growth = group["lr"], group["growth"]
        weights = [weight for weight in group["params"] if weight.grad is not None]
        gradients = [weight.grad for weight in weights]
        first_moments, second_moments, step_sizes = [], [], []
        for weight in weights:
            state = self.state[weight]
            if not state:
                state.update(step=0, first=torch.zeros_like(weight), second=torch.zeros_like(weight))
            state["step"] += 1
            first_moments.append(state["first"])
            second_moments.append(state["second"])
            bias_correction = ((1 + growth) ** state["step"] - 1) ** 0.5
            step_sizes.append(-rate * bias_correction)

        # Whole lists at a time: a GPU would wait for the launch of ten kernels for each of 400 parameters.
        torch._foreach_clamp_min_(gradients, -group["clamp"])
        torch._foreach_clamp_max_(gradients, group["clamp"])

        # first = momentum × first + (1 − momentum) × gradient
        torch._foreach_lerp_(first_moments, gradients, 1 - group["momentum"])

        # second = (1 + growth) × second + growth × gradient²
        torch._foreach_mul_(second_moments, 1 + growth)
        torch._foreach_addcmul_(second_moments, gradients, gradients, growth)

        # weight = (1 − rate × decay) × weight + step size × first / √second
        denominators = torch._foreach_sqrt(second_moments)
        torch._foreach_add_(denominators, 1e-12)
        torch._foreach_mul_(weights, 1 - rate * group["weight_decay"])
        torch._foreach_addcdiv_(weights, first_moments, denominators, step_sizes)
