"""From a dataset to its Diff-COD variants, whichever generator draws the objects."""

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

# From a sprite's alpha to a patch's: 0 where nothing changed, 1 where the sprite blends in, and 255 on the object.
_ALPHA_TO_PATCH_ALPHA = np.array([0] + [1] * 127 + [255] * 128, np.uint8)
# These change how much is made, how it is judged or how fast it runs, but no sample's content.
_SETTINGS_WITHOUT_EFFECT = ("variants", "min_acceptance", "batch_size")
# The generator's fingerprint stands for these by their content.
_SETTINGS_THAT_NAME_WEIGHTS = ("inpainter", "gate")

Side = Literal["train", "validation", "test"]


@dataclass(frozen=True)
class Job:
    """One variant of one sample. Its seed comes from the run's seed and its identity, never from its place."""

    source: Sample
    variant: int
    side: Side
    seed: int

    def regions(self, settings: GenerationSettings, blobs: Blobs) -> list[Rectangle]:
        """Where objects may go, in the order in which to use them."""
        mask = load_mask(self.source, blobs)
        return free_regions(mask, settings, np.random.default_rng(self.seed))


@dataclass
class Result:
    """What a generator made for one job."""

    edits: list[Edit] = field(default_factory=list)
    rejected: list[tuple[Edit, str]] = field(default_factory=list)  # each with its reason


class Generator(Protocol):
    """What draws the objects: `PasteGenerator` or `DiffusionGenerator`."""

    @property
    def settings(self) -> GenerationSettings: ...

    @property
    def fingerprint(self) -> str:
        """Stands for the weights or cut-outs that it draws from."""

    shard_size: int  # how many jobs are saved at a time

    def run(self, jobs: Sequence[Job]) -> Iterable[Result]:
        """One result per job, in order."""


def generation_key(generator: Generator, seed: int) -> str:
    """A hash of all that decides the samples' content. Results that were saved under it can be reused."""
    left_out = (*_SETTINGS_WITHOUT_EFFECT, *_SETTINGS_THAT_NAME_WEIGHTS)
    settings = {name: value for name, value in asdict(generator.settings).items() if name not in left_out}
    return digest(code_fingerprint(type(generator)), generator.fingerprint, settings, seed)


def generate(
    source: Dataset,
    generator: Generator,
    seed: int = 0,
    purpose: Side = "train",
    journal: Journal[Outcome] | None = None,
    run: Work[Job, Result] | None = None,
) -> Built:
    """Add salient objects to every image of a camouflage dataset.

    Args:
        source: Images with masks.
        generator: What draws the objects.
        seed: The run's seed.
        purpose: "train" keeps each sample on its own side, "validation" uses only the source's validation side,
            and "test" makes every sample a test sample.
        journal: Where finished jobs are saved, so that a second run does only the others.
        run: Takes the place of `generator.run`, to do that work in other processes or on other machines.

    Returns:
        The generated dataset with its rejected candidates, a finding for each unedited image, and counts.
    """
    if source.kind != "masks":
        raise CamoflowError("CamDiff needs images with masks, to keep clear of the object. This dataset has none.")
    if any(sample.edits for sample in source.samples):
        raise CamoflowError("This dataset is already generated. Start from its originals, with objects_per_image set.")
    jobs = _plan_jobs(source, variants=generator.settings.variants, seed=seed, purpose=purpose)
    run_jobs = run or generator.run

    def work(todo: Sequence[Job]) -> Iterator[Outcome]:
        results = run_jobs(todo)
        return (_outcome_of(job, result) for job, result in zip(todo, results, strict=True))

    jobs_by_key = {digest(repr(job)): job for job in jobs}
    outcomes, reused = run_in_shards(jobs_by_key, work, journal, "Adding objects", shard_size=generator.shard_size)

    samples = _without_redundant_unedited([outcome.sample for outcome in outcomes if outcome.sample])
    names = {sample.name for sample in samples}
    if len(names) < len(samples):
        raise CamoflowError("A variant would take the name of another sample, which ends in __v2 or the like.")
    if purpose == "validation":
        samples = tuple(replace(sample, split="validation") for sample in samples)
    rejected = tuple(candidate for outcome in outcomes for candidate in outcome.rejected)
    reused_names = {outcome.sample.name for outcome in reused if outcome.sample}
    return Built(
        dataset=Dataset("masks", samples, rejected),
        findings=tuple(Finding(sample.name, "marked", "unedited", sample.note) for sample in samples if sample.note),
        reused=len(reused_names & names),
        counts=_counts(source, samples, rejected),
    )


def sides_of(dataset: Dataset, for_test: bool = False) -> list[Side]:
    """Each sample's side, as training would split the dataset. With `for_test`, all are on the test side."""
    training = () if for_test else dataset.for_training().samples
    side_by_name: dict[str, Side] = {}
    for sample, is_validation in zip(training, validation_flags(training), strict=True):
        side_by_name[sample.name] = "validation" if is_validation else "train"
    return [side_by_name.get(sample.name, "test") for sample in dataset.samples]


def make_patch(blended: Pixels, alpha: Pixels, blobs: Blobs) -> str:
    """Store a patch in the form that `Edit.patch` describes, and return its hash.

    Args:
        blended: The part of the photo under a sprite, with the sprite blended in.
        alpha: The sprite's alpha.
        blobs: Where to store it.
    """
    patch = with_alpha(blended, cv2.LUT(alpha, _ALPHA_TO_PATCH_ALPHA))
    changed_pixels_only = cv2.copyTo(patch, mask=alpha)  # the others become zeros, which compress to nothing
    return blobs.add(encode_png(changed_pixels_only))


def _plan_jobs(source: Dataset, *, variants: int, seed: int, purpose: Side) -> list[Job]:
    sides = sides_of(source, for_test=purpose == "test")
    jobs = []
    for sample, side in zip(source.samples, sides, strict=True):
        if purpose == "validation" and side != "validation":
            continue
        for variant in range(1, variants + 1):
            job_seed = seed_from(seed, sample.image, sample.mask, variant)
            jobs.append(Job(source=sample, variant=variant, side=side, seed=job_seed))
    return jobs


def _outcome_of(job: Job, result: Result) -> Outcome:
    source = job.source
    name = source.name if job.variant == 1 else f"{source.name}__v{job.variant}"
    # Declaring the split keeps a set that was made for testing out of training.
    split = "test" if job.side == "test" else source.split
    variant = replace(source, name=name, original=source.name, split=split)
    rejected = tuple(
        replace(variant, name=f"{name}__rejected{number}", edits=(edit,), note=reason)
        for number, (edit, reason) in enumerate(result.rejected, start=1)
    )
    if result.edits:
        return Outcome(sample=replace(variant, edits=tuple(result.edits)), rejected=rejected)
    why_unedited = f"all {len(rejected)} candidates were rejected" if rejected else NO_REGION
    return Outcome(sample=replace(source, split=split, note=why_unedited), rejected=rejected)


def _without_redundant_unedited(samples: list[Sample]) -> tuple[Sample, ...]:
    """Sorted by name. An image stays in the set unedited only if none of its variants came out, and then only once."""
    edited = [sample for sample in samples if sample.edits]
    edited_sources = {sample.original for sample in edited}
    unedited = {sample.name: sample for sample in samples if not sample.edits and sample.name not in edited_sources}
    return tuple(sorted([*edited, *unedited.values()], key=lambda sample: sample.name))


def _counts(source: Dataset, samples: Sequence[Sample], rejected: Sequence[Sample]) -> dict[str, int]:
    unedited = sum(1 for sample in samples if sample.note)
    counts = {
        "sources": len(source.samples),
        "edited": len(samples) - unedited,
        "unedited": unedited,
        "accepted_candidates": sum(edit.kind == "object" for sample in samples for edit in sample.edits),
        "rejected_candidates": len(rejected),
    }
    by_reason = Counter(f"rejected: {_kind_of_rejection(str(candidate.note))}" for candidate in rejected)
    return counts | by_reason


def _kind_of_rejection(reason: str) -> str:
    """Everything that the gate saw instead of the subject is counted together."""
    return "the gate saw something else" if reason.startswith("the gate saw ") else reason
