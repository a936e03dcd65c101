"""The `diffusion` generator: inpaint a region, and reseed until the gate accepts what appeared."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from typing import TypeVar

import cv2
import numpy as np
import torch

from camoflow.components.camdiff.gate import Gate
from camoflow.components.camdiff.generation import Job, Result, make_patch
from camoflow.components.camdiff.inpainter import Inpainter
from camoflow.components.camdiff.prompts import choose_subject, family, prompt_for, subjects_for
from camoflow.components.camdiff.settings import DiffusionSettings
from camoflow.components.datasets.blobs import Blobs, load_image
from camoflow.components.datasets.sample import Edit
from camoflow.components.imaging.compositing import MIN_VISIBLE_CHANGE, composite, is_blank, with_alpha
from camoflow.components.imaging.images import Mask, Pixels, resize
from camoflow.components.imaging.shapes import Rectangle, size_of, slices
from camoflow.components.nn.compilation import may_compile
from camoflow.components.support.hashing import digest, seed_from
from camoflow.components.support.threads import in_threads

log = logging.getLogger(__name__)

CONTEXT = 1.15  # the inpainter sees this much more than the hole, as in the paper: the hole is 75% of its view
MIN_OBJECTS_TO_COMPILE = 1000
RIM = 0.04  # the share of a region's shorter side over which the result fades into the photo


@dataclass
class _Progress:
    result: Result = field(default_factory=Result)
    open_requests: int = 0


@dataclass(frozen=True)
class _Request:
    progress: _Progress
    region: Rectangle
    view: Pixels  # the photo around the region
    hole: Rectangle  # the region, within the view
    subject: str
    base_seed: int
    attempt: int = 0

    @property
    def seed(self) -> int:
        return seed_from(self.base_seed, self.attempt)


_Verdict = tuple[_Request, Edit, str | None]  # with the objection, if there is one
Output = TypeVar("Output")


class DiffusionGenerator:
    shard_size = 32

    def __init__(self, settings: DiffusionSettings, blobs: Blobs, device: torch.device) -> None:
        self.settings = settings
        self.blobs = blobs
        self.inpainter = Inpainter(settings, device)
        self.gate = Gate(settings.gate, [*subjects_for(()), *settings.prompts], device)
        self.fingerprint = digest("diffusion", self.inpainter.fingerprint, self.gate.fingerprint)
        self.batch_size = settings.batch_size or (1 if device.type == "cpu" else 16)

    def run(self, jobs: Sequence[Job]) -> Iterator[Result]:
        _ = self.inpainter.pipeline, self.gate.clip  # a model that does not load must fail before anything is written
        objects = len(jobs) * self.settings.objects_per_image
        if may_compile() and objects >= MIN_OBJECTS_TO_COMPILE:
            self.inpainter.compile_for(self.batch_size)
        elif self.inpainter.device.type == "cpu":
            self._announce_duration(objects)
        waiting = in_threads(self._requests, jobs, ahead=self.batch_size)
        started: deque[_Progress] = deque()
        requests: deque[_Request] = deque()
        judging: tuple[list[_Request], Future[list[_Verdict]]] | None = None
        # One batch is decoded, judged and stored while the next is denoised.
        with ThreadPoolExecutor(1) as judge:
            while True:
                # Retries and new samples share batches, so that batches stay full.
                while len(requests) < self.batch_size and (new := next(waiting, None)):
                    started.append(new[0])
                    requests.extend(new[1])
                if not started:
                    return
                # A batch that is not full waits for the last one's retries.
                size = 0 if judging and len(requests) < self.batch_size else min(len(requests), self.batch_size)
                batch = [requests.popleft() for _ in range(size)]
                latents = self._within_memory(partial(self._denoise, batch), batch, requests) if batch else None
                if judging:
                    self._record(self._within_memory(judging[1].result, judging[0], requests) or [], requests)
                judging = None if latents is None else (batch, judge.submit(self._judge, batch, latents))
                while started and not started[0].open_requests:
                    result = started.popleft().result
                    # Objects finish in an order that depends on the batch size.
                    yield Result(sorted(result.edits, key=repr), sorted(result.rejected, key=repr))

    def _requests(self, job: Job) -> tuple[_Progress, list[_Request]]:
        regions = job.regions(self.settings, self.blobs)[: self.settings.objects_per_image]
        image = load_image(job.source, self.blobs)
        progress = _Progress(open_requests=len(regions))
        requests = []
        for number, region in enumerate(regions):
            seed = seed_from(job.seed, number)
            subject = choose_subject(job.source.category, self.settings.prompts, np.random.default_rng(seed))
            requests.append(_Request(progress, region, *view_around(image, region), subject, seed))
        return progress, requests

    def _within_memory(
        self, work: Callable[[], Output], batch: list[_Request], queue: deque[_Request]
    ) -> Output | None:
        """None if the device ran out of memory. The batch is then back in the queue, to be done in halves."""
        try:
            return work()
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise
        self.batch_size = min(self.batch_size, len(batch) // 2)
        log.info("Out of device memory; going on in batches of %d.", self.batch_size)
        queue.extendleft(reversed(batch))
        return None

    def _denoise(self, batch: Sequence[_Request]) -> torch.Tensor:
        side = self.inpainter.side
        views, holes = zip(*(inpainter_input(request.view, request.hole, side) for request in batch), strict=True)
        return self.inpainter.denoise(views, holes, [prompt_for(r.subject) for r in batch], [r.seed for r in batch])

    def _drawn(self, batch: Sequence[_Request], latents: torch.Tensor) -> list[Pixels | None]:
        """What the inpainter put in each hole, at the photo's own scale."""
        return [
            None if output is None else resize(output, *request.view.shape[1::-1])[slices(request.hole)]
            for request, output in zip(batch, self.inpainter.decode(latents), strict=True)
        ]

    def _judge(self, batch: Sequence[_Request], latents: torch.Tensor) -> list[_Verdict]:
        drawn = self._drawn(batch, latents)
        # A flagged result is replaced by black, so that it is never stored.
        shown = [np.zeros_like(r.view[slices(r.hole)]) if d is None else d for r, d in zip(batch, drawn, strict=True)]
        answers = self.gate.scores(shown, [request.subject for request in batch])
        verdicts = []
        for request, original, pixels, (score, answer) in zip(batch, drawn, shown, answers, strict=True):
            background = request.view[slices(request.hole)]
            rim = _fading_rim(*size_of(request.region))
            patch = make_patch(composite(background, with_alpha(pixels, rim)), rim, self.blobs)
            generator, prompt = f"diffusion:{self.inpainter.weights_hash[:12]}", prompt_for(request.subject)
            edit = Edit("object", request.region, patch, generator, request.seed, prompt, round(score, 4))
            verdicts.append((request, edit, self._objection(original, background, request.subject, score, answer)))
        return verdicts

    def _record(self, verdicts: Sequence[_Verdict], queue: deque[_Request]) -> None:
        for request, edit, reason in verdicts:
            if reason is None:
                request.progress.result.edits.append(edit)
            else:
                request.progress.result.rejected.append((edit, reason))
            if reason is not None and request.attempt + 1 < self.settings.attempts:
                queue.append(replace(request, attempt=request.attempt + 1))
            else:
                request.progress.open_requests -= 1

    def _objection(
        self, drawn: Pixels | None, background: Pixels, subject: str, score: float, answer: str
    ) -> str | None:
        if drawn is None:
            return "flagged by the safety checker"
        if is_blank(drawn):
            return "blank"
        if cv2.absdiff(drawn, background).mean() < MIN_VISIBLE_CHANGE:
            return "nothing new appeared"
        if score < self.settings.gate_threshold:
            return "below the gate's threshold" if answer == family(subject) else f"the gate saw {answer}"
        return None

    def _announce_duration(self, objects: int) -> None:
        side = self.inpainter.side
        blank = [np.zeros((side, side, 3), np.uint8)], [np.ones((side, side), bool)], [""], [0]
        seconds = []
        for steps in (2, 4):
            start = time.perf_counter()
            self.inpainter.decode(self.inpainter.denoise(*blank, steps=steps))
            seconds.append(time.perf_counter() - start)
        per_step = max((seconds[1] - seconds[0]) / 2, seconds[1] / 8)
        total = objects * (seconds[1] + per_step * (self.settings.steps - 4))
        log.warning(
            "On this CPU, %d objects will take about %s (h:m:s) if each is accepted at once, and up to %d times that. "
            "A GPU, or --generator paste, is much faster.",
            objects,
            timedelta(seconds=round(total)),
            self.settings.attempts,
        )


def view_around(image: Pixels, region: Rectangle) -> tuple[Pixels, Rectangle]:
    """The square of the photo that the inpainter sees, as far as the photo reaches, and the region within it."""
    side = round(max(size_of(region)) * CONTEXT)
    width, height = min(side, image.shape[1]), min(side, image.shape[0])
    left = min(max((region[0] + region[2] - width) // 2, 0), image.shape[1] - width)
    top = min(max((region[1] + region[3] - height) // 2, 0), image.shape[0] - height)
    hole = (region[0] - left, region[1] - top, region[2] - left, region[3] - top)
    return image[top : top + height, left : left + width].copy(), hole


def inpainter_input(view: Pixels, hole: Rectangle, side: int) -> tuple[Pixels, Mask]:
    mask = np.zeros(view.shape[:2], np.uint8)
    mask[slices(hole)] = 255
    return resize(view, side, side), resize(mask, side, side) > 127


def _fading_rim(width: int, height: int) -> Pixels:
    rows, columns = (np.minimum(np.arange(1, n + 1), np.arange(n, 0, -1)) for n in (height, width))
    depth = np.minimum.outer(rows, columns) / max(1.0, RIM * min(width, height))
    return np.asarray(depth.clip(0, 1) * 255, np.uint8)
