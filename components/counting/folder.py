"""Counting into a folder. A later run adds what is new to what the folder holds."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from filelock import FileLock, Timeout

from camoflow.components.counting.annotation import ANNOTATED, write_annotated_photo, write_annotated_video
from camoflow.components.counting.cameras import Camera, as_taken_by, check_cameras
from camoflow.components.counting.files import FootageFile, footage_files, is_fingerprint, stamp_of
from camoflow.components.counting.finder import Finder
from camoflow.components.counting.footage import FootageCounter
from camoflow.components.counting.ledger import Ledger
from camoflow.components.counting.record import RECORD, Count, Footage, Rules, read_count, write_count
from camoflow.components.counting.rules import rules_to_go_on_with
from camoflow.components.counting.saving import NowAndThen
from camoflow.components.counting.sightings import SIGHTINGS, sightings_file
from camoflow.components.counting.tables import TABLES, by_direction, by_kind, per_hour, write_tables
from camoflow.components.counting.thumbnails import THUMBNAILS, thumbnails_folder
from camoflow.components.counting.video_count import UNFINISHED
from camoflow.components.datasets.sample import Finding
from camoflow.components.errors import CamoflowError
from camoflow.components.support.output_folder import refuse_clashes
from camoflow.components.support.progress import track

_LOCK = ".lock"


@dataclass(frozen=True, kw_only=True)
class Counted:
    """All that the folder holds after a run. The counts are uncorrected."""

    out: Path
    items: int
    by_kind: dict[str, int]
    by_direction: dict[str, int]  # of the crossings, if there is a line
    items_per_hour: dict[str, float]  # by kind, in the videos
    photos: int
    videos: int
    seconds: float  # of video
    new_files: int  # those that this run counted
    new_items: int
    findings: tuple[Finding, ...] = field(repr=False)


def count_into(
    folder: Path,
    path: Path,
    finder: Finder,
    rules: Rules,
    *,
    cameras: Sequence[Camera] = (),
    annotate: bool = False,
    new_model: bool = False,
) -> Counted:
    """Count the footage at `path` that `folder` does not hold yet, and write the record and the tables.

    Args:
        folder: Where the count is kept.
        path: A photo, a video, or a folder of those.
        finder: The detector.
        rules: What counts as an item. They must be those of the folder's earlier footage.
        cameras: Times and positions, for the earlier footage too.
        annotate: Whether to draw the items on each file that is still there and has not been drawn yet.
        new_model: Whether the detector may be another than the folder's latest.
    """
    if folder.resolve() == path.resolve():
        raise CamoflowError(f"--out is '{folder}', which holds the footage. Choose another, such as '{folder}/count'.")
    files, findings = footage_files(path)
    if not (folder / RECORD).exists():
        refuse_clashes(folder, [*TABLES, THUMBNAILS, SIGHTINGS, ANNOTATED])
        if not files:
            raise CamoflowError(f"'{path}' holds no photos or videos.")

    with _locked(folder):
        earlier = read_count(folder) if (folder / RECORD).exists() else None
        ledger = Ledger(rules_to_go_on_with(earlier, rules, finder, folder, new_model=new_model), earlier)
        new_files = ledger.new_among(files)
        ledger.findings += findings + check_cameras(cameras, earlier.footage if earlier else (), files)
        new_footage = _count_new(folder, new_files, finder, ledger, cameras)
        count = read_count(folder)
        if not count.footage:
            name, reason = next(iter(count.unread.items()), (str(path), "it holds no photos or videos"))
            raise CamoflowError(f"Nothing could be counted. '{name}': {reason}.")
        write_tables(count, folder)
        _remove_leftovers(folder, count, ledger.replaced)
        if annotate:
            _annotate_the_rest(folder, count)
    return _summarise(folder, count, new_footage, ledger.findings)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout:
        raise CamoflowError(f"Another command is counting into '{folder}'. Wait, or choose another --out.") from None
    with lock:
        yield


def _count_new(
    folder: Path, files: Mapping[str, FootageFile], finder: Finder, ledger: Ledger, cameras: Sequence[Camera]
) -> list[Footage]:
    """The record is saved as it grows, and names the files that it still lacks."""

    def save() -> None:
        count = ledger.as_count()
        placed = tuple(as_taken_by(each, cameras) for each in count.footage)
        write_count(replace(count, footage=placed), folder)

    save()
    saving = NowAndThen(save)
    counter = FootageCounter(folder=folder, rules=ledger.rules, finder=finder, set_aside=ledger.set_aside)
    counted = []
    for footage in counter.count(files):
        ledger.add(footage)
        counted.append(footage)
        saving.save_if_due()
    save()
    return counted


def _annotated_file(folder: Path, footage: Footage) -> Path:
    """A suffix is added, not swapped, so that `a.mov` and `a.mp4` stay apart."""
    suffix = ".mp4" if footage.is_video else ".jpg"
    return folder / ANNOTATED / (footage.name.removesuffix(suffix) + suffix)


def _annotate_the_rest(folder: Path, count: Count) -> None:
    for footage in track(count.footage, "Drawing"):
        file = _annotated_file(folder, footage)
        if file.exists() or stamp_of(Path(footage.path)) != footage.stamp:
            continue
        if footage.is_video:
            write_annotated_video(folder, footage, count.rules, file)
        else:
            write_annotated_photo(footage, count.rules, file)


def _remove_leftovers(folder: Path, count: Count, replaced: Sequence[Footage]) -> None:
    """What belongs to files that have changed since, or that could not be counted after all."""
    for footage in replaced:
        _annotated_file(folder, footage).unlink(missing_ok=True)
    counted = {footage.fingerprint for footage in count.footage}
    for entry in [*(folder / THUMBNAILS).glob("*"), *(folder / SIGHTINGS).glob("*")]:
        if is_fingerprint(entry.stem) and entry.stem not in counted:
            shutil.rmtree(thumbnails_folder(folder, entry.stem), ignore_errors=True)
            sightings_file(folder, entry.stem).unlink(missing_ok=True)
    shutil.rmtree(folder / UNFINISHED, ignore_errors=True)


def _summarise(folder: Path, count: Count, new_footage: Sequence[Footage], findings: Sequence[Finding]) -> Counted:
    videos = [footage for footage in count.footage if footage.is_video]
    seconds = sum(video.seconds or 0 for video in videos)
    in_videos = by_kind((item for video in videos for item in video.items), count.rules)
    damaged = [
        Finding(video.name, "marked", "damaged", f"{video.damage}; what could be read is counted")
        for video in videos
        if video.damage
    ]
    return Counted(
        out=folder,
        items=len(count.items),
        by_kind=by_kind(count.items, count.rules),
        by_direction=by_direction(count.items, count.rules),
        items_per_hour={kind: per_hour(items, seconds) for kind, items in in_videos.items()} if seconds else {},
        photos=len(count.footage) - len(videos),
        videos=len(videos),
        seconds=round(seconds, 3),
        new_files=len(new_footage),
        new_items=sum(len(footage.items) for footage in new_footage),
        findings=(*findings, *damaged),
    )
