"""Counted tracks against true ones.

A counted track belongs to the true item that it is most often nearest to, within some distance. A second track on an
item, or one on none, is a false count.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from benchmarks.counting.trackers import CountedTrack
from camoflow.components.counting.track import centre_of


def outcome(tracks: Sequence[CountedTrack], truth: np.ndarray, near: float) -> Counter[str]:
    """How many tracks were counted, how many of them rightly, and how many items there are.

    `truth` has rows of frame from 0, item, x and y.
    """
    by_frame = defaultdict(list)
    for frame, item, x, y in truth.tolist():
        by_frame[int(frame)].append((item, np.array([x, y])))
    found = set()
    for track in tracks:
        nearest: Counter[float] = Counter()
        for frame, box in track.items():
            distances = {item: np.linalg.norm(position - centre_of(box)) for item, position in by_frame[frame]}
            if distances and min(distances.values()) <= near:
                nearest[min(distances, key=distances.get)] += 1
        found.update(item for item, _ in nearest.most_common(1))
    return Counter(counted=len(tracks), right=len(found), items=len(set(truth[:, 1])))


def figures(total: Counter[str]) -> dict[str, object]:
    return {
        "items": total["items"],
        "counted": total["counted"],
        "precision": f"{total['right'] / max(total['counted'], 1):.2f}",
        "recall": f"{total['right'] / total['items']:.2f}",
        "F1": f"{2 * total['right'] / (total['counted'] + total['items']):.3f}",
    }
