"""Work on samples, saved in shards, so that a killed run resumes and a rerun does only what is new."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Protocol, TypeVar

from camoflow.components.support.progress import track
from camoflow.components.support.threads import batches

Job = TypeVar("Job")
Result = TypeVar("Result")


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
