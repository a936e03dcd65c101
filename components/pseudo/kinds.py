"""Which kinds of object a request names: the labels of its examples' boxes, or the subfolders of its pictures."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from camoflow.components.datasets.label_names import Labels, as_labels
from camoflow.components.datasets.names import as_text, folder_role, split_named
from camoflow.components.datasets.sample import Dataset, Sample
from camoflow.components.errors import CamoflowError, unknown
from camoflow.components.pseudo.request import choose_label, draw_examples

_NO_SUBFOLDER = ""


def choose_labels(examples: Dataset, label: Labels, preferred: str | None = None) -> tuple[str, ...]:
    """The names of what is to be found. Several names are kinds that a detector must tell apart.

    Args:
        examples: Labelled boxes, or pictures that are an example each.
        label: Several names choose among the boxes' labels, or among the pictures' subfolders. One name chooses a
            label, or names all pictures. Without any, each subfolder is a kind.
        preferred: The name to take if nothing else decides.
    """
    given = as_labels(label)
    if examples.kind == "boxes":
        return tuple(choose_label(examples, name, preferred) for name in given or [None])
    if len(given) == 1:
        return given

    pictures = pictures_by_subfolder(examples)
    subfolders = sorted(set(pictures) - {_NO_SUBFOLDER})
    if given:
        chosen = as_labels([as_text(name) for name in given])
        for name in chosen:
            if name not in subfolders:
                raise unknown("subfolder of the examples called", name, subfolders)
        return chosen
    if len(subfolders) < 2:
        return (choose_label(examples, None, preferred),)
    if _NO_SUBFOLDER in pictures:
        loose = pictures[_NO_SUBFOLDER][0]
        raise CamoflowError(
            f"The examples' subfolders are kinds ({', '.join(subfolders)}), but '{loose.name}{loose.suffix}' is in "
            "none of them. Move each picture into its kind's subfolder, or give one --label to make them all one kind."
        )
    return tuple(subfolders)


def pictures_by_subfolder(examples: Dataset) -> dict[str, list[Sample]]:
    """The pictures that are not test data, by the topmost folder in which they differ. "" has those beside them.

    Folders of a layout or a split, such as images/ and train/, say nothing about kinds and are passed over.
    """
    pictures = [sample for sample in examples.samples if sample.split != "test"]
    folders = [_telling_folders(picture) for picture in pictures]
    while all(folders) and len({path[0] for path in folders}) == 1:
        folders = [path[1:] for path in folders]

    by_subfolder = defaultdict(list)
    for picture, path in zip(pictures, folders, strict=True):
        by_subfolder[path[0] if path else _NO_SUBFOLDER].append(picture)
    return dict(by_subfolder)


def draw_each_kind(
    examples: Dataset, kinds: Sequence[str], shots: int | None, seed: int, *, are_all_meant: bool = False
) -> list[Sample]:
    """For each kind, the examples that `draw_examples` gives if it is requested alone, with the kind as `category`."""
    pictures = pictures_by_subfolder(examples)
    drawn = []
    for kind in kinds:
        offered = examples if examples.kind == "boxes" else examples.only(pictures[kind])
        of_kind = draw_examples(offered, kind, shots, seed, are_all_meant=are_all_meant)
        drawn += [replace(example, category=kind) for example in of_kind]
    _refuse_one_object_as_two_kinds(drawn)
    return drawn


def require_labelled_alike(dataset: Dataset, labels: Sequence[str], name: str) -> None:
    """Refuse boxes that may call one of `labels` by another name, as those objects would become background.

    Args:
        dataset: Images to train on. They need not show every kind.
        labels: What is to be found.
        name: What to call the dataset in a message.
    """
    missing = [label for label in labels if label not in dataset.labels]
    has_other_labels = not set(dataset.labels) <= set(labels)
    if missing and has_other_labels:
        raise unknown("label", missing[0], dataset.labels, searched=f"'{name}'")


def kinds_of_request(pseudo_data: Dataset) -> tuple[str, ...]:
    """The labels of the examples that pseudo data was made from. Other data has none."""
    return as_labels([example.boxes[0].label for example in pseudo_data.examples])


def narrowed_to(dataset: Dataset, labels: Sequence[str]) -> Dataset:
    """`dataset` for a detector of only these labels. Examples of its other kinds become look-alikes."""
    wanted = tuple(example for example in dataset.examples if example.boxes[0].label in labels)
    others = tuple(example for example in dataset.examples if example.boxes[0].label not in labels)
    # Without its answers, a reviewed photo would pass for a completely labelled one.
    teaching = [s for s in dataset.samples if not s.answers or any(box.label in labels for box in s.answers)]
    return replace(
        dataset.only(teaching).with_label(*labels), examples=wanted, look_alikes=dataset.look_alikes + others
    )


def _telling_folders(picture: Sample) -> list[str]:
    folders = picture.name.split("/")[:-1]
    return [folder for folder in folders if not split_named(folder) and folder_role(folder) != ("", "image")]


def _refuse_one_object_as_two_kinds(examples: Sequence[Sample]) -> None:
    first_seen: dict[object, Sample] = {}
    for example in examples:
        place = (example.image, example.mask, *(box.xyxy for box in example.boxes))
        first = first_seen.setdefault(place, example)
        if first.category != example.category:
            raise CamoflowError(
                f"The examples '{first.name}' and '{example.name}' are the same, but one is given as "
                f"{first.category} and the other as {example.category}. An object has one kind, so remove one."
            )
