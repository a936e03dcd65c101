"""`check`, `gc` and `remove` on stores that are damaged, full or shared."""

import resource
import shutil

import pytest

import camoflow
from camoflow.components.errors import CamoflowError
from camoflow.infra.store.blobs import blob_key
from camoflow.infra.store.storage import keys
from camoflow.infra.workspace import Workspace
from tests.helpers import blob_mask, cli, photo, write


def agree(_):
    return True


def new_version(folder, number, name="set"):
    files = {f"images/{n}.png": photo(10 * number + n) for n in range(4)}
    return camoflow.ingest(write(folder, files | {f"masks/{n}.png": blob_mask() for n in range(4)}), name).reference


def train(tiny, data, name="m"):
    return camoflow.train("dinocod", data, name, **tiny.settings("dinocod"))


@pytest.mark.parametrize("where", ["disk", "s3"])
def test_check_says_what_is_lost_and_repair_restores_what_it_can(workspace, tmp_path, request, monkeypatch, where):
    if where == "s3":
        monkeypatch.setenv("CAMOFLOW_STORE", request.getfixturevalue("bucket"))
    store = Workspace.current().store
    overwritten, current = (new_version(tmp_path / "photos", number) for number in range(2))
    assert camoflow.check().lost == []
    gone_for_good = store.load(store.find(overwritten)).samples[1]
    for blob in (gone_for_good.image, store.find(current).manifest, *store.load(store.find(current)).blobs):
        store.storage.write(blob_key(blob), b"rot")
    store.storage.write("reviews/set.json", b"{")
    shutil.rmtree(workspace.root / "cache", ignore_errors=True)

    before = keys(store.storage, "blobs")
    shown = cli("check", ok=False).stdout
    assert all(item in shown for item in (overwritten, current, "reviews/set.json"))
    assert keys(store.storage, "blobs") == before

    checked = camoflow.check(repair=True)
    assert {damage.item for damage in checked.repaired} == {current, "reviews/set.json"}
    assert [(damage.item, damage.samples) for damage in checked.lost] == [(overwritten, (gone_for_good.name,))]
    assert camoflow.export("set", tmp_path / "out").samples == 4
    assert [entry.reference for entry in camoflow.datasets("set")] == [overwritten, current]
    camoflow.remove(overwritten, confirm=agree)
    assert camoflow.check().lost == []


def test_check_finds_a_damaged_model(workspace, drawn, tiny):
    train(tiny, drawn / "train")
    (backbone,) = workspace.root.glob("mlflow/**/backbone/model.safetensors")
    backbone.write_bytes(backbone.read_bytes()[:-4] + b"\1\2\3\4")
    (damage,) = camoflow.check().lost
    assert damage.item == "m@1"
    assert str(backbone) in damage.problem


def test_gc_goes_on_past_a_lost_manifest_and_spares_what_that_may_need(workspace, tmp_path):
    store = workspace.store
    oldest, older, newest = (new_version(tmp_path / "photos", number) for number in range(3))
    for lost in (oldest, newest):
        store.storage.delete(blob_key(store.find(lost).manifest))
    blobs, journals = keys(store.storage, "blobs"), keys(store.storage, "journals")
    done = camoflow.gc(1, agree)
    assert (set(done.versions), done.unreadable) == ({oldest, older}, [newest])
    assert (keys(store.storage, "blobs"), keys(store.storage, "journals")) == (blobs, journals)


def test_gc_makes_room_when_not_a_byte_can_be_written(workspace, tiny, tmp_path):
    old = new_version(tmp_path / "photos", 0)
    train(tiny, new_version(tmp_path / "photos", 1))
    done = cli(
        "gc", "--keep", 1, "--yes", "--json", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    )
    assert (done["versions"], done["deleted"]) == ([old], True)
    assert not (workspace.root / "cache/features").exists()


def test_gc_in_another_workspace_keeps_this_ones_champion_data(workspace, tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("CAMOFLOW_STORE", str(tmp_path / "store"))
    unused, trained_on, _ = (new_version(tmp_path / "photos", number) for number in range(3))
    camoflow.promote(train(tiny, trained_on).reference)
    monkeypatch.setenv("CAMOFLOW_HOME", str(tmp_path / "second"))
    plan = camoflow.gc(1)
    assert (plan.versions, plan.kept) == (
        [unused],
        {trained_on: f"m@1 in the workspace {workspace.root} was trained on it"},
    )

    # As in a store whose first workspace has not been opened since it was upgraded.
    shutil.rmtree(tmp_path / "store/holds")
    assert camoflow.gc(1, agree).versions == []
    assert camoflow.export(trained_on, tmp_path / "out").samples == 4


def test_after_gc_an_old_model_tells_later_frames_of_its_cameras_from_copies(workspace, tiny, tmp_path):
    def frames(folder, place):
        files = {}
        for camera in range(4):
            frame, mask = photo(camera, 320, 240), blob_mask(320, 240) & False
            frame[place : place + 12, place : place + 12] = 255
            mask[place : place + 12, place : place + 12] = True
            files |= {f"images/{camera}.{'jpg' if 'copies' in folder else 'png'}": frame, f"masks/{camera}.png": mask}
        return write(tmp_path / folder, files)

    first = camoflow.ingest(frames("first", 40), "set").reference
    train(tiny, first)
    camoflow.promote(train(tiny, new_version(tmp_path / "other", 5)).reference)
    camoflow.promote(train(tiny, new_version(tmp_path / "other", 6)).reference)
    camoflow.promote(train(tiny, new_version(tmp_path / "other", 7)).reference)
    assert first in camoflow.gc(1, agree).versions

    scores = camoflow.evaluate("m@1", [frames("later", 150), frames("copies", 40)]).datasets
    assert [(each.images, len(each.leaked), len(each.unchecked)) for each in scores.values()] == [(4, 0, 0), (0, 4, 0)]

    shutil.rmtree(workspace.root / "store/traces")
    last = frames("last", 100)
    blind = camoflow.evaluate("m@1", last).datasets["last"]
    assert (blind.leaked, len(blind.unchecked), blind.all_images.images) == ({}, 4, 4)
    camoflow.ingest(tmp_path / "first", "set")
    assert camoflow.evaluate("m@1", last).datasets["last"].images == 4


def test_remove_shows_what_would_go_and_keeps_what_others_need(workspace, drawn, tiny, tmp_path):
    unused, trained_on, source = (new_version(tmp_path / "photos", number) for number in range(3))
    generated = camoflow.generate_camdiff(source, "more", "paste", drawn / "salient", min_acceptance=0).reference
    train(tiny, trained_on)
    done = cli("remove", "set")
    shown = done.stderr + done.stdout
    assert all(part in shown for part in (unused, f"{source}: {generated} was made from it", "Nothing was deleted"))
    assert camoflow.remove("set", confirm=agree).versions == [unused]
    assert [entry.reference for entry in camoflow.datasets("set")] == [trained_on, source]

    train(tiny, trained_on, name="set")
    with pytest.raises(CamoflowError, match="both a dataset and a model"):
        camoflow.remove("set")
    camoflow.remove("set", "model", agree)
    assert camoflow.predict("m", drawn / "test", tmp_path / "out").images == 6
    camoflow.promote("m")
    for name in ("m", "more", "set"):
        assert camoflow.remove(name, confirm=agree).kept == {}
    assert camoflow.models().registered == []
    assert not list(workspace.root.rglob("weights.safetensors"))
    (objects,) = camoflow.datasets()
    needed = {objects.manifest, *workspace.store.load(objects).blobs}
    assert keys(workspace.store.storage, "blobs") == sorted(map(blob_key, needed))
    assert not train(tiny, new_version(tmp_path / "photos", 1)).reused
