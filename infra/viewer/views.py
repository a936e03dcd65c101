"""Bringing a FiftyOne dataset up to date with samples and what models made of them.

It is changed in place. Samples and labels keep their ids, so saved views and open tabs go on working.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from bson import ObjectId

from camoflow.components.errors import CamoflowError
from camoflow.components.support.progress import track
from camoflow.components.support.threads import in_threads
from camoflow.infra.viewer import fields
from camoflow.infra.viewer.annotation import offer_drawing, peoples_schemas
from camoflow.infra.viewer.colours import set_colours
from camoflow.infra.viewer.crops import move_tags_off_crops
from camoflow.infra.viewer.documents import (
    Document,
    Write,
    deletion,
    insertion,
    labels_in,
    read_documents,
    replacement,
    write_all,
)
from camoflow.infra.viewer.fields import ModelFields
from camoflow.infra.viewer.marks import default_labels
from camoflow.infra.viewer.media import has_its_files, is_missing_its_file
from camoflow.infra.viewer.models import Lineup, lineup_of, next_lineup
from camoflow.infra.viewer.names import DATASET, view_name
from camoflow.infra.viewer.samples import Shown, as_document
from camoflow.infra.viewer.saved_views import peoples_saved_views, save_views
from camoflow.infra.viewer.sidebar import arrange_sidebar, switch_on_fields
from camoflow.infra.viewer.tags import (
    KEY,
    REMEMBERS,
    StoredReviews,
    declare_review_fields,
    exchange_reviews,
    keep_reviews,
    views_lock,
)
from camoflow.infra.workspace import Workspace

Row = Mapping[str, Shown]  # slice → sample; the samples of a row are shown side by side
_DocumentRow = dict[str, Document]

_PEOPLES_WORK = {fields.DRAWN, fields.REVIEWED, fields.LAST_COPIED}


def build_view(
    workspace: Workspace, stored_name: str, key: str, references: Sequence[str], make_rows: Callable[[], Sequence[Row]]
) -> str:
    """Make FiftyOne show a dataset, with everyone's reviews of its samples.

    Args:
        workspace: the one that FiftyOne is connected to.
        stored_name: the dataset's name in the store.
        key: stands for all that `make_rows` would give. It is not called if the view has this key already.
        references: the models whose results are in the rows. Without any, the view keeps those that it has.
        make_rows: gives the samples.

    Returns:
        The dataset's name in FiftyOne.
    """
    import fiftyone as fo

    name = view_name(stored_name)
    existing = fo.load_dataset(name, reload=True) if fo.dataset_exists(name) else None
    if existing is not None and fields.OUR_DATASET not in existing.tags:
        raise CamoflowError(f"FiftyOne already has a dataset '{name}' that camoflow did not make. Rename one.")
    if existing is None or existing.info.get(KEY) != key or not has_its_files(existing):
        rows = make_rows()
        workspace.trim_caches()
        with views_lock(workspace):
            name = view_name(stored_name)
            view = _open_or_create(name, stored_name)
            _update(workspace, view, rows, references)
            view.info[KEY] = key
            view.save()
    exchange_reviews(workspace)
    return name


def _open_or_create(name: str, stored_name: str) -> Any:
    import fiftyone as fo

    if fo.dataset_exists(name):
        return fo.load_dataset(name, reload=True)
    view = fo.Dataset(name, persistent=True)
    view.tags = [fields.OUR_DATASET]
    view.info = {DATASET: stored_name, REMEMBERS: True}
    view.save()
    return view


def _update(workspace: Workspace, view: Any, rows: Sequence[Row], references: Sequence[str]) -> None:
    move_tags_off_crops(view)
    keep_reviews(workspace.store, view, read_documents(view))  # while a view of 0.2.0 still counts as whole
    view.info.pop(KEY, None)
    view.save()

    before = lineup_of(view)
    lineup = next_lineup(before, references, in_use=" ".join([*peoples_saved_views(view), *peoples_schemas(view)]))
    updated_models = lineup.current if references else []
    wanted = _as_documents(workspace, rows, updated_models)
    _set_shape(view, is_paired=any(len(row) > 1 for row in rows))
    _declare_fields(view, wanted, lineup)

    untouched = _fields_of(lineup.all) - _fields_of(updated_models)
    replaced = (set(fields.SAMPLE_FIELDS) - _PEOPLES_WORK) | _fields_of(updated_models)
    if not updated_models:
        replaced.remove("leak")  # it is about the models that stay

    # A write fails if a person has tagged that sample since it was read. The next round stores that tag first.
    is_written = False
    while not is_written:
        is_written = _write_samples(workspace, view, wanted, replaced, untouched)
    dropped = [name for name in _fields_of(before.all) - _fields_of(lineup.all) if view.has_field(name)]
    if dropped:
        view.delete_sample_fields(dropped)
    lineup.save_in(view)
    view.reload()

    if view.has_field(fields.DRAWN):
        offer_drawing(view)
    set_colours(view)
    arrange_sidebar(view)
    switch_on_fields(view)
    view.save()
    save_views(view)


def _fields_of(models: Sequence[ModelFields]) -> set[str]:
    return {name for model in models for name in model.all}


def _as_documents(workspace: Workspace, rows: Sequence[Row], models: Sequence[ModelFields]) -> list[_DocumentRow]:
    def convert(row: Row) -> _DocumentRow:
        return {slice_name: as_document(workspace, shown, models) for slice_name, shown in row.items()}

    return list(track(in_threads(convert, rows), "Preparing samples", len(rows)))


def _set_shape(view: Any, is_paired: bool) -> None:
    """A view that has once had pairs keeps its slices, as FiftyOne cannot take them away."""
    if is_paired and not view.group_field:
        view.add_group_field(fields.PAIR, default=fields.GENERATED)
    if view.group_field:
        for slice_name in (fields.ORIGINAL, fields.GENERATED):
            view.add_group_slice(slice_name, "image")
        view.default_group_slice = fields.GENERATED if is_paired else fields.ORIGINAL
    else:
        view.media_type = "image"


def _declare_fields(view: Any, rows: Sequence[_DocumentRow], lineup: Lineup) -> None:
    used = {name for row in rows for document in row.values() for name in document} | set(view.get_field_schema())
    used.add(fields.EXCLUDED)
    has_detector = any(model.boxes in used and model.map not in used for model in lineup.all)
    if has_detector or fields.MASK not in used:
        used |= {fields.DRAWN, fields.REVIEWED}
    known = dict(fields.SAMPLE_FIELDS)
    for model in lineup.all:
        known |= model.all
    fields.declare(view, {name: field for name, field in known.items() if name in used})


def _write_samples(
    workspace: Workspace, view: Any, wanted: Sequence[_DocumentRow], replaced: set[str], untouched: set[str]
) -> bool:
    """Store people's work, then make the view's samples those of `wanted`. False if someone tagged in between."""
    present = read_documents(view)
    keep_reviews(workspace.store, view, present)
    stored = StoredReviews.read(workspace.store)
    defaults = default_labels(present)

    old_rows = _rows_by_identity(present)
    unused = {document["_id"]: document for document in present}
    writes: list[Write | None] = []
    documents = []
    for row in wanted:
        old_row = _take_row(old_rows, row)
        pair_ids = [old[fields.PAIR]["_id"] for old in old_row.values() if old.get(fields.PAIR)]
        pair_id = pair_ids[0] if pair_ids else ObjectId()
        for slice_name, document in row.items():
            if view.group_field:
                document = document | {fields.PAIR: {"_id": pair_id, "_cls": "Group", "name": slice_name}}
            old = old_row.get(slice_name)
            if old is None:
                document = stored.shown_on(document, defaults)
                writes.append(insertion(view, document))
            else:
                tidied = stored.shown_on(old, defaults)  # this moves drawn boxes out of the fields that are replaced
                document = stored.shown_on(_updated(tidied, document, replaced, untouched), defaults)
                writes.append(replacement(old, document))
                del unused[old["_id"]]
            documents.append(document)
    declare_review_fields(view, documents)
    return write_all(view, [*writes, *map(deletion, unused.values())])


def _rows_by_identity(documents: Sequence[Document]) -> dict[str, list[_DocumentRow]]:
    rows: defaultdict[ObjectId, _DocumentRow] = defaultdict(dict)
    for document in documents:
        pair = document.get(fields.PAIR) or {"_id": document["_id"], "name": fields.ORIGINAL}
        rows[pair["_id"]][pair["name"]] = document
    by_identity = defaultdict(list)
    for row in rows.values():
        by_identity[_main_sample(row)["identity"]].append(row)
    return by_identity


def _take_row(old_rows: dict[str, list[_DocumentRow]], row: _DocumentRow) -> _DocumentRow:
    """The present row of the same photo, or an empty one. Of several copies, it is the one with the same name."""
    sample = _main_sample(row)
    copies = old_rows.get(sample["identity"])
    if not copies:
        return {}
    names = [_main_sample(copy)["name"] for copy in copies]
    return copies.pop(names.index(sample["name"]) if sample["name"] in names else 0)


def _main_sample(row: _DocumentRow) -> Document:
    return row.get(fields.GENERATED) or row[fields.ORIGINAL]


def _updated(old: Document, new: Document, replaced: set[str], untouched: set[str]) -> Document:
    """`old` with the values of `new`. People's own fields stay.

    Args:
        old: the sample as it is.
        new: what it should show.
        replaced: fields that are emptied unless `new` has them.
        untouched: fields of models that were not asked this time. They stay for as long as they are true.
    """
    document = dict(old)
    has_same_labels = old["record"] == new["record"]
    for name, value in old.items():
        is_outdated = name in untouched and (not has_same_labels or is_missing_its_file(value))
        if name in replaced or is_outdated:
            document[name] = None
    for name, value in new.items():
        _keep_ids(labels_in(old.get(name)), labels_in(value))
        document[name] = value
    if document.get("leak") and fields.LEAKED not in document["tags"]:
        document["tags"] = [*document["tags"], fields.LEAKED]
    return document


def _keep_ids(old_labels: Sequence[Document], new_labels: Sequence[Document]) -> None:
    """A label that stays in its place keeps its id, and any attributes that people gave it."""
    by_place = {tuple(label.get("bounding_box") or ()): label for label in old_labels}
    for label in new_labels:
        old = by_place.pop(tuple(label.get("bounding_box") or ()), None)
        if old is not None:
            label.update(old | label | {"_id": old["_id"]})
