"""The records that pass through the `diffusion` generator. A candidate is one attempt at one object."""

from dataclasses import dataclass, field

from camoflow.components.camdiff.generation import Result
from camoflow.components.datasets.sample import Edit
from camoflow.components.imaging.images import Pixels
from camoflow.components.imaging.shapes import Rectangle, slices
from camoflow.components.support.hashing import seed_from


@dataclass(kw_only=True)
class JobProgress:
    """A job's result so far. All of the job's candidates share it."""

    unfinished_objects: int
    result: Result = field(default_factory=Result)


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """What to ask the inpainter for. Another attempt at the same object differs only in its seed."""

    progress: JobProgress
    region: Rectangle  # within the photo
    view: Pixels  # the photo around the region
    hole: Rectangle  # the region, within the view
    subject: str
    object_seed: int
    attempt: int = 0

    @property
    def seed(self) -> int:
        return seed_from(self.object_seed, self.attempt)

    @property
    def background(self) -> Pixels:
        """What the photo shows in the region."""
        return self.view[slices(self.hole)]


@dataclass(frozen=True, kw_only=True)
class PlannedJob:
    """A job, with the first candidate for each of its objects."""

    progress: JobProgress
    candidates: list[Candidate]


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """What was drawn for a candidate, and whether it is kept."""

    candidate: Candidate
    edit: Edit
    rejection: str | None  # the reason, or None if it is accepted
