"""A count's sample in FiftyOne. The sheet in the count's folder holds the answers, and the App only shows them."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from camoflow.components.imaging.video import is_video_file, open_video
from camoflow.components.support.hashing import digest
from camoflow.components.totals.checking import Check, Checking, fill_in
from camoflow.components.totals.wording import clock, what_counts

_CHECKS = "camoflow_checks"  # in a dataset's info
_SHOWN = ["source", "counted", "status"]
_WAITING = "to check"


def show_checks(checking: Checking) -> list[str]:
    """Make or update the sample's datasets, and give their names. People's tags and fields stay.

    A dataset cannot hold both photos and videos, so each have their own.
    """
    by_dataset = defaultdict(list)
    for check in checking.checks():
        media = "clips" if check.unit.footage.is_video else "photos"
        by_dataset[f"{media}-to-check-{digest(str(checking.folder.resolve()))[:6]}"].append(check)
    for name, checks in by_dataset.items():
        _update_dataset(name, checking, checks)
    return sorted(by_dataset)


def _update_dataset(name: str, checking: Checking, checks: list[Check]) -> None:
    import fiftyone as fo

    folder, count = checking.folder.resolve(), checking.count
    dataset = fo.load_dataset(name, reload=True) if fo.dataset_exists(name) else fo.Dataset(name, persistent=True)
    dataset.info[_CHECKS] = {
        "folder": str(folder),
        "kinds": list(count.rules.kinds),
        "instructions": " ".join(what_counts(count.rules, [checks[0].unit.footage])),
    }
    dataset.save()

    shown = {sample.filepath: sample for sample in dataset}
    for check in checks:
        file = folder / check.pick.picture
        sample = shown.pop(str(file), None) or fo.Sample(filepath=str(file))
        sample.update_fields(_fields_of(check, count.rules.kinds))
        if sample.in_dataset:
            sample.save()
        elif file.exists():
            sample.metadata = _metadata_of(file)
            dataset.add_sample(sample)
    dataset.delete_samples([sample.id for sample in shown.values()])  # their footage has changed
    dataset.app_config.sidebar_groups = [fo.SidebarGroupDocument(name="check", paths=_SHOWN, expanded=True)]
    dataset.app_config.active_fields = fo.core.odm.dataset.ActiveFields(paths=_SHOWN, exclude=False)
    dataset.save()


def checks_in(dataset: Any) -> dict[str, Any] | None:
    """The folder, kinds and instructions of the sample that a dataset shows. None if it shows none."""
    return None if dataset is None else dataset.info.get(_CHECKS)


def enter_true_numbers(dataset: Any, sample_id: str, numbers: list[int]) -> None:
    """Save a check, which has a number for each kind."""
    about = dataset.info[_CHECKS]
    sample = dataset[sample_id]
    true = dict(zip(about["kinds"], numbers, strict=True))
    fill_in(Path(about["folder"]), sample["picture"], true)
    sample["status"] = _in_words("true", true)
    sample.save()


def _metadata_of(file: Path) -> Any:
    """For a video, FiftyOne would otherwise need the program ffprobe."""
    import fiftyone as fo

    if not is_video_file(file.name):
        return fo.ImageMetadata.build_for(str(file))
    with open_video(file) as video:
        return fo.VideoMetadata(
            frame_width=video.stream.cctx.width,
            frame_height=video.stream.cctx.height,
            frame_rate=video.rate,
            total_frame_count=video.stream.frames,
            duration=video.stated_length,
            mime_type="video/mp4",
        )


def _fields_of(check: Check, kinds: tuple[str, ...]) -> dict[str, str]:
    footage = check.unit.footage
    counted = {kind: sum(item.kind == kind for item in check.unit.items) for kind in kinds}
    return {
        "picture": check.pick.picture,
        "source": f"{footage.name} from {clock(check.unit.start)}" if footage.is_video else footage.name,
        "counted": _in_words("counted", counted),
        "status": _in_words("true", check.true) if check.is_done else _WAITING,
    }


def _in_words(heading: str, numbers: Mapping[str, int]) -> str:
    return f"{heading}: " + ", ".join(f"{number} {kind}" for kind, number in numbers.items())
