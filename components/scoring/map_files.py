"""Anyone's saved maps against a folder of masks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from camoflow.components.datasets.ingest.layout import maps_by_name, recognise_masks
from camoflow.components.datasets.ingest.listing import files_at, list_files
from camoflow.components.datasets.sample import Finding
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.images import UnreadableImage, decode_image, read_source
from camoflow.components.imaging.masks import decode_mask
from camoflow.components.metrics.masks import MaskScore, per_image, score_mask, summarise
from camoflow.components.support.progress import track
from camoflow.components.support.threads import FAR_AHEAD, in_threads


@dataclass(frozen=True)
class Scored:
    images: int
    metrics: dict[str, float]
    findings: tuple[Finding, ...] = field(repr=False)
    per_image: dict[str, dict[str, float]] = field(repr=False)


def score_folders(predictions: Path, truth: Path) -> Scored:
    _, truth_files, findings = files_at(truth)
    masks, strays = _maps(truth, truth_files)
    files, unlisted = list_files(predictions)
    maps, map_findings = _maps(predictions, files)
    paired = pair_by_name(masks, maps)
    if not paired and (layout := recognise_masks(truth_files)):
        # Maps are named after photos, and some datasets name their masks otherwise.
        masks = {entry.name: str(entry.mask_file) for entry in layout.entries}
        paired = pair_by_name(masks, maps)
    if not paired:
        raise CamoflowError(
            f"No map in '{predictions}' has the name of a mask in '{truth}'. They are paired by name, without suffix."
        )
    findings += strays + unlisted + map_findings
    unscored = [file for name, file in masks.items() if name not in paired]
    findings += [Finding(file, "set_aside", "no_prediction", "no map has this mask's name") for file in unscored]
    unused = sorted(set(maps.values()) - set(paired.values()))
    findings += [Finding(file, "set_aside", "no_mask", "no mask has this map's name") for file in unused]

    def measure(name: str) -> MaskScore:
        file = truth / masks[name]
        try:
            mask = decode_mask(read_source(file))
            file = predictions / paired[name]
            return score_mask(decode_image(read_source(file), "L"), mask)
        except UnreadableImage as error:
            # Leaving it out would change the score.
            raise CamoflowError(f"'{file}' cannot be scored: {error}. Replace or remove it.") from error

    scores = list(track(in_threads(measure, paired, ahead=FAR_AHEAD), "Scoring", len(paired)))
    rows = dict(zip(paired, per_image(scores, scores), strict=True))
    return Scored(len(scores), summarise(scores), tuple(findings), rows)


def read_saved_maps(folder: Path, names: Sequence[str]) -> Iterator[bytes]:
    """The file of each name. A missing one is an error, as it would make a comparison unfair."""
    paired = pair_by_name(names, _maps(folder, list_files(folder)[0])[0])
    if missing := [name for name in names if name not in paired]:
        raise CamoflowError(
            f"'{folder}' lacks maps for {len(missing)} of the {len(names)} images, such as '{missing[0]}'."
        )
    return (read_source(folder / paired[name]) for name in names)


def pair_by_name(names: Iterable[str], files: dict[str, str]) -> dict[str, str]:
    """For each name, the file with that relative name; else the one with its stem, if no other has that stem."""
    by_name = {name.lower(): file for name, file in files.items()}
    wanted, offered = defaultdict(list), defaultdict(list)
    for name in names:
        wanted[name.rpartition("/")[2].lower()].append(name)
    for name, file in by_name.items():
        offered[name.rpartition("/")[2]].append(file)
    paired = {}
    for stem, namesakes in wanted.items():
        for name in namesakes:
            if name.lower() in by_name:
                paired[name] = by_name[name.lower()]
            elif len(namesakes) == len(offered[stem]) == 1:
                paired[name] = offered[stem][0]
    return paired


def _maps(folder: Path, files: Sequence[str]) -> tuple[dict[str, str], list[Finding]]:
    maps, strays = maps_by_name(files)
    for namesakes in maps.values():
        if len(namesakes) > 1:
            raise CamoflowError(f"'{folder}' has several maps with one name: {', '.join(namesakes)}. Keep one.")
    return {name: namesakes[0] for name, namesakes in maps.items()}, strays
