"""Keeping the device busy: candidates go in full batches, and one batch is judged while the next is denoised."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from camoflow.components.camdiff.candidates import Candidate, JobProgress, PlannedJob, Verdict
from camoflow.components.camdiff.generation import Result

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class _BatchBeingJudged:
    candidates: list[Candidate]
    verdicts: Future[list[Verdict]]


class BatchScheduler:
    """Takes each object through denoising and judging, again and again until it is accepted or out of attempts.

    Args:
        denoise: From a batch of candidates to their latents.
        judge: From a batch and its latents to a verdict on each. It runs in a second thread.
        batch_size: The largest batch. It is halved whenever the device runs out of memory.
        attempts: The most candidates that one object gets.
    """

    def __init__(
        self,
        *,
        denoise: Callable[[Sequence[Candidate]], Tensor],
        judge: Callable[[Sequence[Candidate], Tensor], list[Verdict]],
        batch_size: int,
        attempts: int,
    ) -> None:
        self.denoise = denoise
        self.judge = judge
        self.batch_size = batch_size
        self.attempts = attempts
        self._open_jobs: deque[JobProgress] = deque()
        self._queue: deque[Candidate] = deque()  # retries and new jobs share it, so that batches stay full

    def run(self, jobs: Iterator[PlannedJob]) -> Iterator[Result]:
        """One result for each job, in order."""
        previous: _BatchBeingJudged | None = None
        with ThreadPoolExecutor(max_workers=1) as judging_thread:
            self._fill_queue(jobs)
            while self._open_jobs:
                batch = self._take_batch(retries_may_come=previous is not None)
                latents = self._unless_out_of_memory(partial(self.denoise, batch), batch) if batch else None
                if previous is not None:
                    self._record_verdicts(previous)
                    previous = None
                if latents is not None:
                    verdicts = judging_thread.submit(self.judge, batch, latents)
                    previous = _BatchBeingJudged(candidates=batch, verdicts=verdicts)
                yield from self._finished_results()
                self._fill_queue(jobs)

    def _fill_queue(self, jobs: Iterator[PlannedJob]) -> None:
        while len(self._queue) < self.batch_size:
            job = next(jobs, None)
            if job is None:
                return
            self._open_jobs.append(job.progress)
            self._queue.extend(job.candidates)

    def _take_batch(self, *, retries_may_come: bool) -> list[Candidate]:
        if retries_may_come and len(self._queue) < self.batch_size:
            return []  # waiting for them makes a fuller batch
        size = min(len(self._queue), self.batch_size)
        return [self._queue.popleft() for _ in range(size)]

    def _unless_out_of_memory[Output](self, work: Callable[[], Output], batch: list[Candidate]) -> Output | None:
        """None if the device ran out of memory. The batch is then back in the queue, to be done in halves."""
        try:
            return work()
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise
        self.batch_size = min(self.batch_size, len(batch) // 2)
        log.info("Out of device memory; going on in batches of %d.", self.batch_size)
        self._queue.extendleft(reversed(batch))
        return None

    def _record_verdicts(self, batch: _BatchBeingJudged) -> None:
        """Wait for the verdicts, and queue another attempt for each rejected object that has one left."""
        verdicts = self._unless_out_of_memory(batch.verdicts.result, batch.candidates)
        for verdict in verdicts or []:
            candidate = verdict.candidate
            progress = candidate.progress
            if verdict.rejection is None:
                progress.result.edits.append(verdict.edit)
                progress.unfinished_objects -= 1
                continue
            progress.result.rejected.append((verdict.edit, verdict.rejection))
            next_attempt = candidate.attempt + 1
            if next_attempt < self.attempts:
                self._queue.append(replace(candidate, attempt=next_attempt))
            else:
                progress.unfinished_objects -= 1

    def _finished_results(self) -> Iterator[Result]:
        while self._open_jobs and self._open_jobs[0].unfinished_objects == 0:
            result = self._open_jobs.popleft().result
            # Objects finish in an order that depends on the batch size, and the result must not.
            yield Result(edits=sorted(result.edits, key=repr), rejected=sorted(result.rejected, key=repr))
