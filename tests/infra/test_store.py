"""One suite for every storage. Set STORE_UNDER_TEST and STORE_ENDPOINT to run it against another S3 server too."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from secrets import token_hex

import pytest

import camoflow
from camoflow.components.datasets.blobs import load_image
from camoflow.components.datasets.built import Built
from camoflow.components.errors import CamoflowError
from camoflow.infra.store.blobs import blob_key
from camoflow.infra.store.locations import open_storage
from camoflow.infra.store.manifest import from_parquet, version_of
from camoflow.infra.store.storage import keys
from camoflow.infra.workspace import Workspace
from tests.helpers import ROOT, blob_mask, encoded, photo, write


@pytest.fixture(params=["disk", "s3", *(["other"] if "STORE_UNDER_TEST" in os.environ else [])])
def store(request, workspace, monkeypatch):
    if request.param == "s3":
        monkeypatch.setenv("CAMOFLOW_STORE", f"{request.getfixturevalue('bucket')}/team")
    elif request.param == "other":
        monkeypatch.setenv("AWS_ENDPOINT_URL", os.environ["STORE_ENDPOINT"])
        monkeypatch.setenv("CAMOFLOW_STORE", f"{os.environ['STORE_UNDER_TEST']}/{token_hex(4)}")
    return Workspace.current().store


def pairs(folder, numbers, images="images", masks="masks"):
    return write(
        folder, {f"{images}/{n}.png": photo(n) for n in numbers} | {f"{masks}/{n}.png": blob_mask() for n in numbers}
    )


def test_storage_reads_what_it_wrote_and_creates_only_once(store):
    storage = store.storage
    with pytest.raises(FileNotFoundError):
        storage.read("a/b")
    with ThreadPoolExecutor(4) as pool:
        won = list(pool.map(lambda n: storage.create("a/b", bytes([n])), range(4)))
    assert sum(won) == 1
    assert storage.read("a/b") == bytes([won.index(True)])
    storage.write("a/b", b"new")
    storage.write("ab/c", b"")
    assert [(item.key, item.size) for item in storage.listing("a")] == [("a/b", 3)]
    storage.delete("a/b")
    assert not storage.exists("a/b")


def test_listing_pages_past_a_thousand_keys(store):
    added = {store.blobs.add(str(n).encode()) for n in range(1010)}
    store.blobs.flush()
    assert keys(store.storage, "blobs") == sorted(map(blob_key, added))


def test_a_version_is_named_by_content_and_never_changes(store, tmp_path):
    first = camoflow.ingest(pairs(tmp_path / "a", range(3)), "set")
    assert camoflow.ingest(pairs(tmp_path / "elsewhere", range(3), "Imgs", "GT"), "other").version == first.version
    before = store.load(store.find("set"))
    second = camoflow.ingest(pairs(tmp_path / "a", [3]), "set")
    assert (second.samples, second.reused) == (4, 3)
    assert [entry.version for entry in camoflow.datasets("set")] == [first.version, second.version]
    assert store.load(store.find(f"set@{first.version[:6]}")) == before
    with pytest.raises(CamoflowError, match="Did you mean 'set'"):
        store.find("sett")


def test_a_file_changed_in_place_is_read_again(store, tmp_path):
    first = camoflow.ingest(pairs(tmp_path / "a", range(2)), "set")
    file = tmp_path / "a/images/0.png"
    times = file.stat()
    file.write_bytes(encoded(photo(9)))
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert camoflow.ingest(tmp_path / "a", "set").version != first.version


def test_two_writers_on_one_name_both_publish(store, hidden):
    datasets = [hidden.only(hidden.samples[:n]) for n in range(1, 5)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda d: Workspace.current().store.publish("set", Built(d, (), 0, {}), {}, ()), datasets))
    assert {store.load(entry) for entry in store.versions("set")} == set(datasets)


def test_a_corrupt_file_is_named_and_ingesting_again_restores_it(store, tmp_path, monkeypatch):
    camoflow.ingest(pairs(tmp_path / "a", range(2)), "set")
    sample = store.load(store.find("set")).samples[0]
    store.storage.write(blob_key(sample.image), b"rot")
    (Workspace.current().root / "cache" / blob_key(sample.image)).unlink(missing_ok=True)
    with pytest.raises(CamoflowError, match=f"{sample.image} is missing or corrupt"):
        load_image(sample, store.blobs)
    camoflow.ingest(tmp_path / "a", "set")
    assert (load_image(sample, store.blobs) == photo(0)).all()


def test_reading_deletes_nothing_and_one_ingest_restores_every_file(store, tmp_path):
    first = camoflow.ingest(pairs(tmp_path / "a", range(24)), "set")
    entry = store.find("set")
    samples = store.load(entry).samples
    for blob in (entry.manifest, *(sample.image for sample in samples[1:])):
        store.storage.write(blob_key(blob), b"rot")
    store.storage.delete(blob_key(samples[0].image))
    shutil.rmtree(Workspace.current().root / "cache", ignore_errors=True)
    before = keys(store.storage, "journals"), keys(store.storage, "blobs")
    with pytest.raises(CamoflowError, match="missing or corrupt"):
        camoflow.export("set", tmp_path / "out")
    assert (keys(store.storage, "journals"), keys(store.storage, "blobs")) == before

    assert camoflow.ingest(tmp_path / "a", "set").version == first.version
    assert store.blobs.verify([entry.manifest, *(sample.image for sample in samples)]) == set()
    assert camoflow.ingest(tmp_path / "a", "set").reused == 24


def test_on_disk_ingest_restores_files_that_nobody_has_missed_yet(workspace, tmp_path):
    camoflow.ingest(pairs(tmp_path / "a", range(3)), "set")
    store = workspace.store
    lost, overwritten, _ = (sample.image for sample in store.load(store.find("set")).samples)
    store.storage.delete(blob_key(lost))
    store.storage.write(blob_key(overwritten), b"rot")
    assert camoflow.ingest(tmp_path / "a", "set").reused == 1
    assert store.blobs.verify([lost, overwritten]) == set()


@pytest.mark.parametrize("name", ["../up", "a/b", "", ".hidden", "a@b", "it's", "x" * 101])
def test_no_name_leads_out_of_the_store(workspace, tmp_path, name):
    with pytest.raises(CamoflowError, match="cannot be a name"):
        camoflow.ingest(pairs(tmp_path / "a", [0]), name)


def test_a_manifest_of_format_1_still_opens_with_its_version():
    dataset = from_parquet((ROOT / "tests/infra/format-1.parquet").read_bytes())
    assert dataset.samples[0].edits[0].prompt == "a moth"
    assert dataset.examples[0].boxes[0].polygons == ((1, 2, 3, 2, 3, 4),)
    assert version_of(dataset) == "84aa4f52c93ff491"


def test_a_newer_format_is_refused(store, hidden):
    store.publish("set", Built(replace(hidden), (), 0, {}), {}, ())
    (key,) = keys(store.storage, "datasets")
    store.storage.write(key, json.dumps(json.loads(store.storage.read(key)) | {"format": 2}).encode())
    with pytest.raises(CamoflowError, match="newer camoflow"):
        store.find("set")


def test_a_source_on_s3_gives_the_same_version_and_follows_changes(workspace, bucket, tmp_path):
    folder, source = pairs(tmp_path / "a", range(3)), open_storage(f"{bucket}/photos")
    for file in folder.rglob("*.png"):
        source.write(file.relative_to(folder).as_posix(), file.read_bytes())
    source.write("../../../escape.png", encoded(photo()))
    assert camoflow.ingest(f"{bucket}/photos", "remote").version == camoflow.ingest(folder, "local").version
    assert not list(tmp_path.rglob("escape.png"))
    source.delete("images/0.png")
    source.write("images/1.png", encoded(photo(7)))
    again = camoflow.ingest(f"{bucket}/photos/", "remote")
    assert (again.samples, again.reused) == (2, 1)


def test_the_local_cache_stays_within_its_limit(workspace, bucket, monkeypatch):
    monkeypatch.setenv("CAMOFLOW_STORE", bucket)
    monkeypatch.setenv("CAMOFLOW_CACHE_GB", "0.0001")
    blobs, files = Workspace.current().store.blobs, [bytes([n]) * 4000 for n in range(60)]
    added = [blobs.add(data) for data in files]
    assert [blobs.read(blob) for blob in added] == files
    assert 0 < sum(f.stat().st_size for f in workspace.cache("blobs").rglob("*") if f.is_file()) <= 100_000


def test_credentials_in_an_address_are_refused_and_not_repeated():
    with pytest.raises(CamoflowError) as error:
        open_storage("s3://key:hunter2@bucket/x")
    assert "hunter2" not in str(error.value)
