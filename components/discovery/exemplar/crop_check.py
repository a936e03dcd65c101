"""A second look at each box: enlarged and alone, is it more like the examples than the site's other objects are?

A "likeness" is a cosine similarity to the examples, after the site's mean embedding has been subtracted.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from camoflow.components.discovery.exemplar.settings import MAX_REFERENCES, ExemplarSettings
from camoflow.components.discovery.exemplar.stored_rows import store_rows, used_rows
from camoflow.components.imaging.images import Floats

_LOOK_ALIKE_PENALTY = 2
_SITE_BEST_QUANTILE = 0.9


class CropCheck(nn.Module):
    """Nothing here is trained. `fit` stores embeddings of `width` channels, and `forward` compares with them."""

    # Centred embeddings, one a row. Unused rows are zero.
    wanted: Tensor  # views of the examples
    unwanted: Tensor  # views of the look-alikes
    site: Tensor  # what the head proposed in the scenes

    site_likeness: Tensor  # of each row of `site`
    centre: Tensor  # what is subtracted from every embedding
    scale: Tensor  # two numbers: an example's typical likeness, and the standard deviation of the site's

    def __init__(self, width: int, settings: ExemplarSettings) -> None:
        super().__init__()
        self.settings = settings
        for name in ("wanted", "unwanted", "site"):
            self.register_buffer(name, torch.zeros(MAX_REFERENCES, width))
        self.register_buffer("site_likeness", torch.zeros(MAX_REFERENCES))
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("scale", torch.tensor([0.0, 1.0]))

    def forward(self, embeddings: Tensor) -> Floats:
        """A factor from 0 to 1 for each box's score. It is high for a box that is as like the examples as they are."""
        centred = self.centred(embeddings)
        wanted = used_rows(self.wanted)
        unwanted = used_rows(self.unwanted)
        likeness = self._shared_with_site(centred, self._likeness(centred, wanted))
        if len(unwanted):
            look_alikes_lead = self._nearest_similarity(centred, unwanted) - self._nearest_similarity(centred, wanted)
            likeness -= _LOOK_ALIKE_PENALTY * look_alikes_lead.clamp(min=0)
        typical_likeness, spread = self.scale
        probability: Tensor = ((likeness - typical_likeness) / spread).sigmoid()
        return (probability**self.settings.check_strength).cpu().numpy()

    def fit(self, *, wanted: Tensor, unwanted: Tensor, site: Tensor) -> None:
        """Store what boxes will be compared with.

        Args:
            wanted: The examples' embeddings, as objects × views × channels.
            unwanted: The look-alikes' embeddings, in the same shape. There may be none.
            site: The embeddings of what the head proposed in the scenes, as proposals × channels.
        """
        # Subtracting the site's mean leaves what sets the requested object apart from the others there.
        # The mean of a few proposals is unreliable, so the prior shrinks it.
        self.centre.copy_(site.sum(0) / (len(site) + self.settings.centring_prior))
        wanted = self.centred(wanted)
        step_that_fits = 1 + len(site) // MAX_REFERENCES
        site = self.centred(site[::step_that_fits])
        store_rows(self.wanted, wanted.flatten(0, 1))
        store_rows(self.unwanted, self.centred(unwanted).flatten(0, 1))
        store_rows(self.site, site)

        own_likeness = self._likeness(site, wanted.flatten(0, 1))
        self.site_likeness[: len(site)] = own_likeness
        for _ in range(self.settings.site_smoothing_steps):
            self.site_likeness[: len(site)] = self._shared_with_site(site, own_likeness)

        typical_likeness = self._typical_likeness(wanted, self.site_likeness[: len(site)])
        spread = float(own_likeness.std()) if len(site) > 1 else 0
        self.scale.copy_(torch.tensor([typical_likeness, max(spread, self.settings.min_likeness_spread)]))

    def _typical_likeness(self, wanted: Tensor, site_likeness: Tensor) -> float:
        """The likeness to expect of a true object: that of an example to all the other examples."""
        if len(wanted) == 1:
            typical = wanted.new_tensor(self.settings.lone_example_likeness)
        else:
            left_out = []
            for number, views in enumerate(wanted):
                other_views = torch.cat([wanted[:number], wanted[number + 1 :]]).flatten(0, 1)
                left_out.append(self._likeness(views, other_views).mean())
            typical = torch.stack(left_out).median()
        if len(site_likeness):
            # Studio shots resemble each other more than they do the same thing outdoors.
            # So expect no more than the site's best proposals reach, down to half.
            site_best = site_likeness.quantile(_SITE_BEST_QUANTILE)
            typical = typical.minimum(site_best.maximum(typical / 2))
        return float(typical)

    def centred(self, embeddings: Tensor) -> Tensor:
        return F.normalize(embeddings - self.centre, dim=-1)

    def _likeness(self, centred: Tensor, wanted: Tensor) -> Tensor:
        """The mean of two similarities: to the nearest views of the examples, and to what all views have in common."""
        prototype = F.normalize(wanted.mean(0), dim=0)
        return (self._nearest_similarity(centred, wanted) + centred @ prototype) / 2

    def _nearest_similarity(self, centred: Tensor, references: Tensor) -> Tensor:
        similarities = centred @ references.T
        return similarities.topk(self.settings.nearest_views).values.mean(1)

    def _shared_with_site(self, centred: Tensor, likeness: Tensor) -> Tensor:
        """Average each likeness with those of the most similar proposals in the scenes.

        A site shows the same things again and again, so an awkward view can borrow from clearer ones.
        """
        similarities, neighbours = (centred @ self.site.T).topk(self.settings.site_neighbours)
        weights = similarities.clamp(min=0) ** 2 * self.settings.site_neighbour_weight
        borrowed = (weights * self.site_likeness[neighbours]).sum(1)
        return (likeness + borrowed) / (1 + weights.sum(1))
