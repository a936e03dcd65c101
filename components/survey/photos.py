"""What a model is run on: photos, and the frames of videos."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from camoflow.components.datasets.blobs import Blobs, load_image
from camoflow.components.datasets.ingest.layout import MAPS_LEFT_OUT, recognise_unlabelled
from camoflow.components.datasets.ingest.listing import files_at
from camoflow.components.datasets.names import as_text, folder_role, without_suffix
from camoflow.components.datasets.sample import Finding, Sample
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.images import UnreadableImage, encode_png, read_source
from camoflow.components.imaging.location import Location, location_of_video
from camoflow.components.imaging.video import DEFAULT_EVERY, frames_of, is_video_file, open_video


@dataclass(frozen=True, kw_only=True)
class Photo:
    name: str  # what its outputs are called
    file_name: str  # what the tables call it
    read: Callable[[], bytes]
    sample_name: str  # what a dataset calls it, which is without folders such as `images/`
    location: Location | None = None  # of a frame's video; a photo's own is in its tags


@dataclass
class Survey:
    """Iterating gives the photos, and then the frames as they are decoded."""

    photos: list[Photo]
    videos: dict[str, Path] = field(default_factory=dict)
    every: float = DEFAULT_EVERY  # seconds between a video's frames
    findings: list[Finding] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        """What the outputs will be called. A video's frames go in a folder with its name."""
        return [*(photo.name for photo in self.photos), *(f"{video}/" for video in self.videos)]

    def __iter__(self) -> Iterator[Photo]:
        yield from self.photos
        for video, file in self.videos.items():
            try:
                with open_video(file) as opened:
                    location = location_of_video(opened.tags)
                for name, data in frames_of(file, video, self.every):
                    yield Photo(
                        name=name,
                        file_name=f"{name}.jpg",
                        read=partial(bytes, data),
                        sample_name=_without_role(name),
                        location=location,
                    )
            except UnreadableImage as error:
                self.set_aside(video, error)

    def set_aside(self, file_name: str, error: UnreadableImage) -> None:
        self.findings.append(Finding(file_name, "set_aside", "undecodable", str(error)))


def survey_at(path: Path, every: float = DEFAULT_EVERY) -> Survey:
    """One image or video, or all of those under a folder. A video gives a frame `every` so many seconds."""
    root, files, findings = files_at(path)
    layout = recognise_unlabelled(files)
    if not layout.entries:
        raise CamoflowError(f"'{path}' holds no images or videos.")
    # Outputs mirror the input's paths. In a dataset with masks they drop the `images/` folder, so that `score` can
    # pair them with the masks by name.
    in_dataset = any(finding.fault == MAPS_LEFT_OUT for finding in layout.findings)
    survey = Survey(photos=[], every=every, findings=findings + layout.findings)
    for entry in layout.entries:
        file = entry.image_file
        if is_video_file(file):
            survey.videos[entry.name] = root / file
        else:
            name = entry.name if in_dataset else as_text(without_suffix(file))
            read = partial(read_source, root / file)
            survey.photos.append(Photo(name=name, file_name=as_text(file), read=read, sample_name=entry.name))
    return survey


def survey_of(samples: Sequence[Sample], blobs: Blobs) -> Survey:
    """The images of a stored dataset, with any edits applied."""

    def read(sample: Sample) -> bytes:
        return encode_png(load_image(sample, blobs)) if sample.edits else blobs.read(sample.image)

    photos = [
        Photo(
            name=sample.name, file_name=sample.name + sample.suffix, read=partial(read, sample), sample_name=sample.name
        )
        for sample in samples
    ]
    return Survey(photos)


def _without_role(frame_name: str) -> str:
    folder, _, leaf = frame_name.rpartition("/")
    prefix, _ = folder_role(folder)
    return prefix + leaf
