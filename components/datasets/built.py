"""What ingesting or generating gives, before it is checked and published."""

from dataclasses import dataclass, field

from camoflow.components.datasets.sample import Dataset, Finding, Sample


@dataclass(frozen=True, slots=True)
class Outcome:
    """What became of one input."""

    sample: Sample | None
    findings: tuple[Finding, ...] = ()
    rejected: tuple[Sample, ...] = ()
    frames: tuple[Sample, ...] = ()  # of a video, in place of a sample

    @property
    def samples(self) -> tuple[Sample, ...]:
        return (self.sample,) if self.sample else self.frames

    @property
    def blobs(self) -> list[str]:
        return [blob for sample in (*self.samples, *self.rejected) for blob in sample.blobs]


@dataclass(frozen=True)
class Built:
    """A dataset that has been made but not yet checked."""

    dataset: Dataset
    findings: tuple[Finding, ...]
    reused: int
    counts: dict[str, int]
    doubts: dict[str, set[str]] = field(default_factory=dict)  # by sample, what looked implausible as it was read
