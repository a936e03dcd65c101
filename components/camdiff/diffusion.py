"""The `diffusion` generator: inpaint a region, and reseed until the gate accepts what appeared."""

import logging
from collections.abc import Iterator, Sequence
from datetime import timedelta

import cv2
import numpy as np
import torch

from camoflow.components.camdiff.batching import BatchScheduler
from camoflow.components.camdiff.candidates import Candidate, JobProgress, PlannedJob, Verdict
from camoflow.components.camdiff.gate import Gate, GateAnswer
from camoflow.components.camdiff.generation import Job, Result, make_patch
from camoflow.components.camdiff.inpainter import Inpainter
from camoflow.components.camdiff.prompts import choose_subject, cod10k_subjects, family, prompt_for
from camoflow.components.camdiff.settings import DiffusionSettings
from camoflow.components.camdiff.views import fading_alpha, inpainter_input, view_around
from camoflow.components.datasets.blobs import Blobs, load_image
from camoflow.components.datasets.sample import Edit
from camoflow.components.imaging.compositing import MIN_VISIBLE_CHANGE, composite, is_blank, with_alpha
from camoflow.components.imaging.images import Pixels, resize
from camoflow.components.imaging.shapes import size_of, slices
from camoflow.components.nn.compilation import may_compile
from camoflow.components.support.hashing import digest, seed_from
from camoflow.components.support.threads import in_threads

log = logging.getLogger(__name__)

MIN_OBJECTS_TO_COMPILE = 1000
_GPU_BATCH_SIZE = 16


class DiffusionGenerator:
    """Adds objects with Stable Diffusion, as the paper does.

    Args:
        settings: Which models to use, and how.
        blobs: Where the photos are read from, and the patches are stored.
        device: Where the inpainter and the gate run.
    """

    shard_size = 32

    def __init__(self, settings: DiffusionSettings, blobs: Blobs, device: torch.device) -> None:
        self.settings = settings
        self.blobs = blobs
        self.inpainter = Inpainter(settings, device)
        self.gate = Gate(settings.gate, subjects=[*cod10k_subjects(), *settings.prompts], device=device)
        self.fingerprint = digest("diffusion", self.inpainter.fingerprint, self.gate.fingerprint)
        self.batch_size = settings.batch_size or (1 if device.type == "cpu" else _GPU_BATCH_SIZE)

    def run(self, jobs: Sequence[Job]) -> Iterator[Result]:
        """One result for each job, in order."""
        # Both models load on first use. One that does not load must fail before anything is written.
        _ = self.inpainter.pipeline, self.gate.clip
        object_count = len(jobs) * self.settings.objects_per_image
        if may_compile() and object_count >= MIN_OBJECTS_TO_COMPILE:
            self.inpainter.compile_for(self.batch_size)
        elif self.inpainter.device.type == "cpu":
            self._announce_duration(object_count)

        scheduler = BatchScheduler(
            denoise=self._denoise,
            judge=self._judge,
            batch_size=self.batch_size,
            attempts=self.settings.attempts,
        )
        planned_jobs = in_threads(self._plan, jobs, ahead=self.batch_size)
        for result in scheduler.run(planned_jobs):
            self.batch_size = scheduler.batch_size  # a later run starts at the size that fitted in memory
            yield result

    def _plan(self, job: Job) -> PlannedJob:
        regions = job.regions(self.settings, self.blobs)[: self.settings.objects_per_image]
        image = load_image(job.source, self.blobs)
        progress = JobProgress(unfinished_objects=len(regions))
        candidates = []
        for number, region in enumerate(regions):
            seed = seed_from(job.seed, number)
            subject = choose_subject(job.source.category, self.settings.prompts, np.random.default_rng(seed))
            view, hole = view_around(image, region)
            candidates.append(
                Candidate(progress=progress, region=region, view=view, hole=hole, subject=subject, object_seed=seed)
            )
        return PlannedJob(progress=progress, candidates=candidates)

    def _denoise(self, batch: Sequence[Candidate]) -> torch.Tensor:
        images, holes = [], []
        for candidate in batch:
            image, hole = inpainter_input(candidate.view, candidate.hole, self.inpainter.side)
            images.append(image)
            holes.append(hole)
        prompts = [prompt_for(candidate.subject) for candidate in batch]
        seeds = [candidate.seed for candidate in batch]
        return self.inpainter.denoise(images, holes, prompts, seeds)

    def _decode_holes(self, batch: Sequence[Candidate], latents: torch.Tensor) -> list[Pixels | None]:
        """What the inpainter put in each hole, at the photo's own scale. None if the safety checker flagged it."""
        holes: list[Pixels | None] = []
        for candidate, inpainted_view in zip(batch, self.inpainter.decode(latents), strict=True):
            if inpainted_view is None:
                holes.append(None)
            else:
                height, width = candidate.view.shape[:2]
                holes.append(resize(inpainted_view, width, height)[slices(candidate.hole)])
        return holes

    def _judge(self, batch: Sequence[Candidate], latents: torch.Tensor) -> list[Verdict]:
        decoded = self._decode_holes(batch, latents)
        # Rejected candidates are stored too, so a flagged one is stored as black.
        drawings = [
            np.zeros_like(candidate.background) if drawing is None else drawing
            for candidate, drawing in zip(batch, decoded, strict=True)
        ]
        answers = self.gate.scores(drawings, subjects=[candidate.subject for candidate in batch])
        verdicts = []
        for index, candidate in enumerate(batch):
            edit = self._store_edit(candidate, drawings[index], score=answers[index].score)
            rejection = self._reason_to_reject(candidate, decoded[index], answers[index])
            verdicts.append(Verdict(candidate=candidate, edit=edit, rejection=rejection))
        return verdicts

    def _store_edit(self, candidate: Candidate, drawing: Pixels, *, score: float) -> Edit:
        width, height = size_of(candidate.region)
        alpha = fading_alpha(width, height)
        blended = composite(candidate.background, with_alpha(drawing, alpha))
        return Edit(
            kind="object",
            region=candidate.region,
            patch=make_patch(blended, alpha, self.blobs),
            generator=f"diffusion:{self.inpainter.weights_hash[:12]}",
            seed=candidate.seed,
            prompt=prompt_for(candidate.subject),
            score=round(score, 4),
        )

    def _reason_to_reject(self, candidate: Candidate, drawing: Pixels | None, answer: GateAnswer) -> str | None:
        if drawing is None:
            return "flagged by the safety checker"
        if is_blank(drawing):
            return "blank"
        if cv2.absdiff(drawing, candidate.background).mean() < MIN_VISIBLE_CHANGE:
            return "nothing new appeared"
        if answer.score < self.settings.gate_threshold:
            if answer.likeliest_family == family(candidate.subject):
                return "below the gate's threshold"
            return f"the gate saw {answer.likeliest_family}"
        return None

    def _announce_duration(self, object_count: int) -> None:
        seconds = object_count * self.inpainter.estimate_seconds_per_image()
        log.warning(
            "On this CPU, %d objects will take about %s (h:m:s) if each is accepted at once, and up to %d times that. "
            "A GPU, or --generator paste, is much faster.",
            object_count,
            timedelta(seconds=round(seconds)),
            self.settings.attempts,
        )
