"""Work on samples, saved in shards, so that a killed run resumes and a rerun does only what is new."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from camoflow.components.datasets.sample import Dataset, Finding, Sample
from camoflow.components.parallel import batches
from camoflow.components.progress import track

Job = TypeVar("Job")
Result = TypeVar("Result")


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


Work = Callable[[Sequence[Job]], Iterable[Result]]  # one result per job, in order


class Journal(Protocol[Result]):
    def load(self, keys: Collection[str]) -> dict[str, Result]:
        """The results, of those with these keys, that are saved and can still be used."""

    def save(self, shard: Mapping[str, Result]) -> None: ...


def run_in_shards(
    jobs: Mapping[str, Job],
    work: Work[Job, Result],
    journal: Journal[Result] | None,
    description: str,
    shard_size: int = 256,
) -> tuple[list[Result], list[Result]]:
    """Each job's result, in order, and those of them that came from the journal. A job's key says all about it."""
    done = journal.load(jobs.keys()) if journal else {}
    reused = [done[key] for key in jobs if key in done]
    missing = [key for key in jobs if key not in done]
    results = track(work([jobs[key] for key in missing]), description, len(missing)) if missing else []
    for shard in batches(zip(missing, results, strict=True), shard_size):
        done.update(shard)
        if journal:
            journal.save(dict(shard))
    return [done[key] for key in jobs], reused


def remembered(journal: Journal[Result], key: str, make: Callable[[], Result]) -> Result:
    done = journal.load([key])
    if key not in done:
        journal.save(done := {key: make()})
    return done[key]
