"""Anyone's saved maps against a folder of masks."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from camoflow.components.datasets.ingest.layout import maps_by_name, recognise_masks
from camoflow.components.datasets.ingest.listing import files_at, list_files
from camoflow.components.datasets.plausibility import doubts_about_mask
from camoflow.components.datasets.sample import Finding
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.images import UnreadableImage, encode_png, read_source
from camoflow.components.imaging.masks import decode_map, read_mask
from camoflow.components.metrics.masks import MaskScore, at_mask_size, per_image, score_mask, summarise, without_void
from camoflow.components.scoring.scored import Scored, sets_by_folder
from camoflow.components.support.progress import track
from camoflow.components.support.threads import FAR_AHEAD, in_threads


def score_folders(predictions: Path, truth: Path) -> Scored:
    """Score a folder of maps against a folder of masks, paired by name. Each folder in the truth is a test set."""
    _, truth_files, findings = files_at(truth)
    masks, truth_findings = _maps(truth, truth_files)
    prediction_files, listing_findings = list_files(predictions)
    maps, strays = _maps(predictions, prediction_files)
    # The tables that `predict` writes beside its maps are not worth a finding.
    map_findings = [stray for stray in strays if not stray.file.startswith("detections.")]
    paired = pair_by_name(masks, maps)
    dataset = None if paired else recognise_masks(truth_files)
    if dataset:
        # Maps are named after photos, and some datasets name their masks otherwise.
        masks = {entry.name: str(entry.mask_file) for entry in dataset.entries}
        paired = pair_by_name(masks, maps)
    if not paired:
        raise CamoflowError(
            f"No map in '{predictions}' has the name of a mask in '{truth}'. They are paired by name, without suffix."
        )
    findings += truth_findings + listing_findings + map_findings
    unscored = [file for name, file in masks.items() if name not in paired]
    findings += [Finding(file, "set_aside", "no_prediction", "no map has this mask's name") for file in unscored]
    unused = sorted(set(maps.values()) - set(paired.values()))
    findings += [Finding(file, "set_aside", "no_mask", "no mask has this map's name") for file in unused]

    def measure(name: str) -> tuple[MaskScore, list[Finding]]:
        label = _decoded(truth / masks[name], read_mask)
        prediction = at_mask_size(_decoded(predictions / paired[name], decode_map), label.object)
        score = score_mask(without_void(prediction, label.void), label.object)
        return score, doubts_about_mask(masks[name], label.object)

    scores = {}
    measured = track(in_threads(measure, paired, ahead=FAR_AHEAD), "Scoring", len(paired))
    for name, (score, doubts) in zip(paired, measured, strict=True):
        scores[name] = score
        findings += doubts
    all_scores = list(scores.values())
    by_set = {}
    for test_set, names in sets_by_folder(list(scores)).items():
        by_set[test_set] = {"images": len(names), **summarise([scores[name] for name in names])}
    return Scored(
        images=len(scores),
        metrics=summarise(all_scores),
        findings=tuple(findings),
        per_image=dict(zip(scores, per_image(all_scores, all_scores), strict=True)),
        by_set=by_set,
    )


def read_saved_maps(folder: Path, names: Sequence[str]) -> Iterator[bytes]:
    """The map of each name, as a grey PNG. A missing one is an error, as it would make a comparison unfair."""
    files, _ = list_files(folder)
    maps, _ = _maps(folder, files)
    paired = pair_by_name(names, maps)
    missing = [name for name in names if name not in paired]
    if missing:
        raise CamoflowError(
            f"'{folder}' lacks maps for {len(missing)} of the {len(names)} images, such as '{missing[0]}'."
        )
    return in_threads(lambda name: encode_png(_decoded(folder / paired[name], decode_map)), names)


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


def _decoded[Decoded](file: Path, decode: Callable[[bytes], Decoded]) -> Decoded:
    try:
        return decode(read_source(file))
    except UnreadableImage as error:
        # Leaving it out would change the score.
        raise CamoflowError(f"'{file}' cannot be scored: {error}. Replace or remove it.") from error


def _maps(folder: Path, files: Sequence[str]) -> tuple[dict[str, str], list[Finding]]:
    maps, strays = maps_by_name(files)
    for namesakes in maps.values():
        if len(namesakes) > 1:
            raise CamoflowError(f"'{folder}' has several maps with one name: {', '.join(namesakes)}. Keep one.")
    return {name: namesakes[0] for name, namesakes in maps.items()}, strays
