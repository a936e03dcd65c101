"""What a dataset is called in FiftyOne, which tells names apart only by their ASCII letters and digits."""

from contextlib import suppress
from typing import Any

from camoflow.components.support.hashing import digest

DATASET = "camoflow_dataset"  # in a view's info: the name of the stored dataset that it shows


def view_name(dataset: str) -> str:
    """The dataset's own name if FiftyOne can take that, else the name with a short hash."""
    import fiftyone as fo

    existing = fo.list_datasets()
    hashed = f"{dataset}-{digest(dataset)[:6]}"
    for name in (dataset, hashed):
        if name in existing:
            return name
    slug = _slug(dataset)
    return dataset if slug and slug not in map(_slug, existing) else hashed


def dataset_shown_by(view: Any) -> str:
    return str(view.info.get(DATASET, view.name))


def _slug(name: str) -> str | None:
    from fiftyone.core.utils import to_slug

    with suppress(ValueError):  # nothing is left of it
        return str(to_slug(name))
    return None
