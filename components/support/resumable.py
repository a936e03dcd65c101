"""Work on samples, saved in shards, so that a killed run resumes and a rerun does only what is new."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Protocol

from camoflow.components.support.progress import track
from camoflow.components.support.threads import batches

type Work[Job, Result] = Callable[[Sequence[Job]], Iterable[Result]]  # one result per job, in order


class Journal[Result](Protocol):
    """Where finished results are kept between runs."""

    def load(self, keys: Collection[str]) -> dict[str, Result]:
        """The results, of those with these keys, that are saved and can still be used."""

    def save(self, shard: Mapping[str, Result]) -> None:
        """Keep these results, by their keys."""


def run_in_shards[Job, Result](
    jobs: Mapping[str, Job],
    work: Work[Job, Result],
    journal: Journal[Result] | None,
    description: str,
    shard_size: int = 256,
) -> tuple[list[Result], list[Result]]:
    """Do the jobs whose results the journal lacks, and save those results as they come.

    Args:
        jobs: Each job by its key, which must stand for all that decides the job's result.
        work: Does a list of jobs. It is not called if there is nothing to do.
        journal: Where results are kept, or None to keep nothing.
        description: The words before the progress bar.
        shard_size: How many results are saved at a time.

    Returns:
        Every job's result in order, and those of them that came from the journal.
    """
    results = journal.load(jobs.keys()) if journal else {}
    reused = [results[key] for key in jobs if key in results]
    missing_keys = [key for key in jobs if key not in results]
    if missing_keys:
        missing_jobs = [jobs[key] for key in missing_keys]
        new_results = track(work(missing_jobs), description, total=len(missing_jobs))
        for shard in batches(zip(missing_keys, new_results, strict=True), shard_size):
            results.update(shard)
            if journal:
                journal.save(dict(shard))
    return [results[key] for key in jobs], reused


def remembered[Result](journal: Journal[Result], key: str, make: Callable[[], Result]) -> Result:
    """The result that the journal holds under `key`. If it holds none, `make` is called and its result is saved."""
    saved = journal.load([key])
    if key in saved:
        return saved[key]
    result = make()
    journal.save({key: result})
    return result
