"""ODR's object-centric learning: guided slot attention (after Locatello et al., 2020) and its contrastive loss.

Tensor names end in their dimensions: b is images, n is tokens, s is slots and c is channels.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_TEMPERATURE = 0.2
_MEMORY_RATE = 0.03  # the weight of each new batch in a running mean
_GUIDED_START_WEIGHT = 0.1  # of the learned start, when a slot also starts from a token


class SlotAttention(nn.Module):
    """A few vectors, the slots, compete for an image's tokens until each describes one object."""

    def __init__(self, width: int, slots: int, iterations: int) -> None:
        super().__init__()
        self.iterations = iterations
        self.start = nn.Parameter(torch.randn(slots, width))
        self.keys_and_values = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width, bias=False))
        self.query = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width, bias=False))
        self.update = nn.GRUCell(width, width)

    def forward(self, tokens_bnc: Tensor, foreground_bn: Tensor, guide_bn: Tensor | None) -> tuple[Tensor, Tensor]:
        """Share the foreground tokens out among the slots. With a guide, the slots start where it is high.

        Returns:
            The slots (b × s × c), and each one's share of each token (b × s × n), which is 0 in the background.
        """
        keys_bnc, values_bnc = self.keys_and_values(tokens_bnc).chunk(2, dim=-1)
        slots_bsc = self.start.expand(len(tokens_bnc), -1, -1)
        if guide_bn is not None:
            seeds_bsc = _dissimilar_seeds(tokens_bnc, guide_bn * foreground_bn, count=len(self.start))
            slots_bsc = _GUIDED_START_WEIGHT * slots_bsc + seeds_bsc
        foreground_b1n = foreground_bn[:, None]
        for _ in range(self.iterations):
            logits_bsn = self.query(slots_bsc) @ keys_bnc.mT / keys_bnc.shape[-1] ** 0.5
            attention_bsn = logits_bsn.float().softmax(dim=1) * foreground_b1n
            weights_bsn = F.normalize(attention_bsn + 1e-8 * foreground_b1n, p=1, dim=2)
            gathered_bsc = weights_bsn @ values_bnc.float()
            with torch.autocast(tokens_bnc.device.type, enabled=False):
                updated = self.update(gathered_bsc.float().flatten(0, 1), slots_bsc.float().flatten(0, 1))
                slots_bsc = updated.view_as(slots_bsc)
        return slots_bsc, attention_bsn


def contrastive_loss(slots_bsc: Tensor) -> Tensor:
    """InfoNCE as the paper's Eq. 3 has it: each slot is its own positive, against all slots of the batch."""
    unit = F.normalize(slots_bsc.flatten(0, 1).float())
    logits = (unit @ unit.T).float() / _TEMPERATURE
    itself = torch.arange(len(unit), device=unit.device)
    return F.cross_entropy(logits, itself)


def wanted_in_batch(slots_bsc: Tensor) -> Tensor:
    """The paper's Eq. 4. Requested objects recur, so their slots are nearer to the others than is average."""
    unit_bsc = F.normalize(slots_bsc.float(), dim=-1)
    others_bsc = unit_bsc.sum((0, 1)) - unit_bsc
    nearness_bs = (unit_bsc * others_bsc).sum(-1)
    return _at_least(nearness_bs, nearness_bs.mean())


def wanted_beside(slots_bsc: Tensor, typical_slot_c: Tensor) -> Tensor:
    """The same rule where there is no batch. `typical_slot_c` is the mean of very many slots, each of length 1."""
    nearness_bs = (F.normalize(slots_bsc.float(), dim=-1) * typical_slot_c).sum(-1)
    return _at_least(nearness_bs, typical_slot_c.square().sum())


def remember(mean_c: Tensor, vectors_bsc: Tensor) -> None:
    """Move a running mean of unit vectors towards these. One that is still all zeros takes them as they are."""
    newest_c = F.normalize(vectors_bsc.detach().float(), dim=-1).mean((0, 1))
    mean_c.lerp_(newest_c, torch.where(mean_c.any(), _MEMORY_RATE, 1.0))


def _at_least(nearness_bs: Tensor, average: Tensor) -> Tensor:
    is_nearest_bs = nearness_bs == nearness_bs.amax(1, keepdim=True)  # so that each image keeps one
    return is_nearest_bs | (nearness_bs >= average)


def _dissimilar_seeds(tokens_bnc: Tensor, rating_bn: Tensor, *, count: int) -> Tensor:
    """The best-rated token, then again and again the best of those that are unlike the ones taken."""
    unit_bnc = F.normalize(tokens_bnc, dim=-1)
    each_image = torch.arange(len(tokens_bnc))
    seeds = []
    for _ in range(count):
        best_b = rating_bn.argmax(1)
        seeds.append(tokens_bnc[each_image, best_b])
        similarity_bn = (unit_bnc * unit_bnc[each_image, best_b, None]).sum(-1)
        rating_bn = rating_bn * (1 - similarity_bn).clamp(0, 1)
    return torch.stack(seeds, dim=1)
