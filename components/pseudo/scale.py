"""The scale at which a detector looks at a site, chosen from the size of the examples."""

from collections.abc import Sequence

import numpy as np

from camoflow.components.datasets.sample import Sample

_COMFORTABLE_SIDE = 36  # in pixels; smaller objects are enlarged towards this
_MAX_ZOOM = 1.5


def zoom_for(examples: Sequence[Sample]) -> float:
    """How much a detector enlarges the scenes to see objects of these examples' size: 1, 1.25 or 1.5."""
    typical_side = np.median([example.boxes[0].side for example in examples])
    zoom = float(np.clip(_COMFORTABLE_SIDE / typical_side, 1, _MAX_ZOOM))
    return round(zoom * 4) / 4
