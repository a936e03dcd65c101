"""From a dataset to its Diff-COD variants, whichever generator draws the objects."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Literal, Protocol

import cv2
import numpy as np

from camoflow.components.camdiff.regions import free_regions
from camoflow.components.camdiff.settings import GenerationSettings
from camoflow.components.datasets.blobs import Blobs, load_mask
from camoflow.components.datasets.built import Built, Outcome
from camoflow.components.datasets.sample import NO_REGION, Dataset, Edit, Finding, Sample
from camoflow.components.datasets.splits import validation_flags
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.compositing import with_alpha
from camoflow.components.imaging.images import Pixels, encode_png
from camoflow.components.imaging.shapes import Rectangle
from camoflow.components.support.hashing import digest, seed_from
from camoflow.components.support.resumable import Journal, Work, run_in_shards
from camoflow.components.support.source_code import code_fingerprint

_PATCH_MARKS = np.array([0, *[1] * 127, *[255] * 128], np.uint8)
Side = Literal["train", "validation", "test"]


@dataclass(frozen=True)
class Job:
    """One variant of one sample. Its seed comes from the run's seed and its identity, never from its place."""

    source: Sample
    variant: int
    side: Side
    seed: int

    def regions(self, settings: GenerationSettings, blobs: Blobs) -> list[Rectangle]:
        return free_regions(load_mask(self.source, blobs), settings, np.random.default_rng(self.seed))


@dataclass
class Result:
    edits: list[Edit] = field(default_factory=list)
    rejected: list[tuple[Edit, str]] = field(default_factory=list)  # each with its reason


class Generator(Protocol):
    @property
    def settings(self) -> GenerationSettings: ...

    @property
    def fingerprint(self) -> str:
        """Stands for the weights or cut-outs that it draws from."""

    shard_size: int

    def run(self, jobs: Sequence[Job]) -> Iterable[Result]:
        """One result per job, in order."""


def generation_key(generator: Generator, seed: int) -> str:
    # These change how much is made, how it is judged or how fast it runs, but no sample's content.
    neutral = ["variants", "min_acceptance", "batch_size"]
    # The generator's fingerprint stands for these by their content.
    neutral += ["inpainter", "gate"]
    settings = {name: value for name, value in asdict(generator.settings).items() if name not in neutral}
    return digest(code_fingerprint(type(generator)), generator.fingerprint, settings, seed)


def generate(
    source: Dataset,
    generator: Generator,
    seed: int = 0,
    purpose: Side = "train",
    journal: Journal[Outcome] | None = None,
    run: Work[Job, Result] | None = None,
) -> Built:
    """For validation, only that side of the source is used. `run` can take the generator's work elsewhere."""
    if source.kind != "masks":
        raise CamoflowError("CamDiff needs images with masks, to keep clear of the object. This dataset has none.")
    if any(sample.edits for sample in source.samples):
        raise CamoflowError("This dataset is already generated. Start from its originals, with objects_per_image set.")
    jobs = {
        digest(repr(job)): job
        for sample, side in zip(source.samples, sides_of(source, purpose == "test"), strict=True)
        if purpose != "validation" or side == purpose
        for variant in range(1, generator.settings.variants + 1)
        for job in [Job(sample, variant, side, seed_from(seed, sample.image, sample.mask, variant))]
    }

    def work(todo: Sequence[Job]) -> Iterator[Outcome]:
        return (_outcome(job, result) for job, result in zip(todo, (run or generator.run)(todo), strict=True))

    outcomes, reused = run_in_shards(jobs, work, journal, "Adding objects", generator.shard_size)
    samples = _one_unedited_copy([outcome.sample for outcome in outcomes if outcome.sample])
    if len({sample.name for sample in samples}) < len(samples):
        raise CamoflowError("A variant would take the name of another sample, which ends in __v2 or the like.")
    if purpose == "validation":
        samples = tuple(replace(sample, split="validation") for sample in samples)
    rejected = tuple(candidate for outcome in outcomes for candidate in outcome.rejected)
    findings = tuple(Finding(s.name, "marked", "unedited", s.note) for s in samples if s.note)
    counts = {"sources": len(source.samples), "edited": len(samples) - len(findings), "unedited": len(findings)}
    counts["accepted_candidates"] = sum(edit.kind == "object" for sample in samples for edit in sample.edits)
    counts["rejected_candidates"] = len(rejected)
    counts |= Counter(
        f"rejected: {re.sub('the gate saw .*', 'the gate saw something else', str(c.note))}" for c in rejected
    )
    not_made_again = {o.sample.name for o in reused if o.sample} & {sample.name for sample in samples}
    return Built(Dataset("masks", samples, rejected), findings, len(not_made_again), counts)


def sides_of(dataset: Dataset, for_test: bool = False) -> list[Side]:
    training = () if for_test else dataset.for_training().samples
    held_out = dict(zip((sample.name for sample in training), validation_flags(training), strict=True))
    return [
        "test" if sample.name not in held_out else "validation" if held_out[sample.name] else "train"
        for sample in dataset.samples
    ]


def make_patch(blended: Pixels, alpha: Pixels, blobs: Blobs) -> str:
    """Store what a sprite with this alpha made of its background, in the form that `Edit.patch` describes."""
    return blobs.add(encode_png(cv2.copyTo(with_alpha(blended, cv2.LUT(alpha, _PATCH_MARKS)), alpha)))


def _outcome(job: Job, result: Result) -> Outcome:
    source = job.source
    name = source.name if job.variant == 1 else f"{source.name}__v{job.variant}"
    # Declaring the split keeps a set that was made for testing out of training.
    made = replace(source, original=source.name, split="test" if job.side == "test" else source.split)
    rejected = tuple(
        replace(made, name=f"{name}__rejected{number}", edits=(edit,), note=reason)
        for number, (edit, reason) in enumerate(result.rejected, start=1)
    )
    if result.edits:
        return Outcome(replace(made, name=name, edits=tuple(result.edits)), rejected=rejected)
    note = f"all {len(rejected)} candidates were rejected" if rejected else NO_REGION
    return Outcome(replace(source, split=made.split, note=note), rejected=rejected)


def _one_unedited_copy(samples: list[Sample]) -> tuple[Sample, ...]:
    """An image stays in the set unedited only if none of its variants came out, and then only once."""
    edited = {sample.original for sample in samples if sample.edits}
    unedited = {sample.name: sample for sample in samples if not sample.edits and sample.name not in edited}
    return tuple(sorted([*(s for s in samples if s.edits), *unedited.values()], key=lambda sample: sample.name))
