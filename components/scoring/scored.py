"""What scoring someone's saved predictions gives."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from camoflow.components.datasets.names import shared_folders
from camoflow.components.datasets.sample import Finding


@dataclass(frozen=True)
class Scored:
    images: int
    metrics: dict[str, float]  # over all images; for boxes, the mean over classes
    findings: tuple[Finding, ...] = field(repr=False)
    per_image: dict[str, dict[str, float]] = field(repr=False)
    by_class: dict[str, dict[str, float]] = field(default_factory=dict)  # each class of boxes that was scored
    by_set: dict[str, dict[str, float]] = field(default_factory=dict)  # each test set, if there are several


def sets_by_folder(names: Sequence[str]) -> dict[str, list[str]]:
    """Names by the topmost folder in which they differ, such as CAMO and CHAMELEON. Nothing if they share one."""
    depth = min(shared_folders(names[0], name) for name in names)
    sets = defaultdict(list)
    for name in names:
        *folders, _ = name.split("/")[depth:]
        sets[folders[0] if folders else "."].append(name)
    return dict(sets) if len(sets) > 1 else {}
