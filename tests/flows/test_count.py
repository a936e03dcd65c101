import csv
import json
import shutil

import av
import numpy as np
import pytest
from filelock import FileLock

import camoflow
from camoflow.components.counting import saving
from camoflow.components.counting.annotation import annotate
from camoflow.components.counting.record import read_count
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.images import decode_image
from tests import drawn_footage, fixed_models
from tests.drawn_footage import BAG, BOTTLE, FAINT_BOTTLE, Colours, drifting, river, water, with_squares
from tests.helpers import encoded, gps_tags, video, write

LINE = "160,0,160,180"


@pytest.fixture(autouse=True)
def here(workspace, tmp_path, monkeypatch):
    drawn_footage.register(monkeypatch)
    fixed_models.register(monkeypatch)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def footage(tmp_path):
    return write(tmp_path / "river", {"a.mp4": drifting()})


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def looks(monkeypatch):
    """Gets an entry for each picture that the detector looks at. What is in `looks.at` happens at that one."""

    class Looks(list):
        at = {}  # noqa: RUF012

    looks, predict = Looks(), Colours.predict

    def watched(self, images):
        looks.append(None)
        looks.at.pop(len(looks), lambda: None)()
        return predict(self, images)

    monkeypatch.setattr(Colours, "predict", watched)
    return looks


def rows(file, *columns):
    return [tuple(row[column] for column in columns) for row in csv.DictReader(file.read_text().splitlines())]


def test_each_item_is_counted_once_and_the_total_is_called_uncorrected(footage, out, command):
    text = command("count", "colours", "river", "--out", "out")
    assert "Counted 3 items in 1 video (4 seconds)." in text
    assert "uncorrected" in text
    assert "camoflow sample out" in text
    assert rows(out / "items.csv", "id", "kind", "first_seen", "last_seen") == [
        ("1", "bottle", "0.0", "3.2"),
        ("2", "bottle", "0.4", "3.6"),
        ("3", "bag", "0.8", "3.8"),
    ]
    middles = [decode_image((out / file).read_bytes())[64, 64] for (file,) in rows(out / "items.csv", "thumbnail")]
    assert np.abs(np.array(middles) - [BOTTLE, BOTTLE, BAG]).max() < 30
    result = json.loads(command("count", "colours", "river", "--out", "out", "--json"))
    assert (result["items"], result["new_files"]) == (3, 0)
    assert (result["by_kind"], result["items_per_hour"]) == ({"bottle": 2, "bag": 1}, {"bottle": 1800, "bag": 900})


def test_predict_speaks_of_sightings_and_maps_a_videos_frames(out, tmp_path, command):
    write(tmp_path, {"a.mp4": drifting(tags={"location": "-06.1754+106.8272/"})})
    assert "Found 10 sightings in 4 video frames." in command("predict", "colours", "a.mp4", "--out", "out")
    features = json.loads((out / "detections.geojson").read_text())["features"]
    assert [feature["geometry"]["coordinates"] for feature in features] == [[106.8272, -6.1754]] * 4


def test_a_line_counts_what_has_crossed_it_once_by_direction(out, tmp_path):
    def squares(time):
        bobbing = 160 + 3 * (-1) ** round(time * 5)
        return [
            (bobbing if 1 < time < 3 else np.interp(time, [0, 1, 3, 4], [120, 160, 160, 200]), 15, BOTTLE),
            (bobbing, 45, BOTTLE),
            (300 - 60 * time, 75, BAG),
            (180 - 30 * abs(time - 2), 105, BOTTLE),  # over and back
            (40 + 60 * time, 160, BOTTLE),  # past the line's end
        ]

    counted = camoflow.count("colours", write(tmp_path / "in", {"a.mp4": river(squares)}), out, line=(160, 0, 160, 130))
    assert (counted.items, counted.by_direction) == (2, {"left": 1, "right": 1})
    assert rows(out / "items.csv", "kind", "direction", "counted_at") == [
        ("bag", "left", "2.333"),
        ("bottle", "right", "3.0"),
    ]


def test_a_region_leaves_out_the_banks_in_videos_and_photos(footage, out):
    write(footage, {"p.png": with_squares(water(), [(50, 20, BAG), (50, 100, BAG), (80, 100, FAINT_BOTTLE)])})
    camoflow.count("colours", footage, out, region="0,45,320,180")
    assert rows(out / "summary.csv", "file", "items_bottle", "items_bag") == [("a.mp4", "1", "1"), ("p.png", "0", "1")]
    assert camoflow.count("colours", footage / "p.png", "lower", threshold={"bottle": 0.3}).items == 3


def test_hours_times_and_positions_come_from_the_files_and_the_table_of_cameras(out, tmp_path):
    files = {
        "weir/20260501_085959.mp4": drifting(),
        "weir/b.mp4": drifting(1, 0, tags={"creation_time": "2026-05-01T02:10:00Z"}),
        "p.jpg": encoded(with_squares(water(), [(50, 50, BAG)]), "JPEG", exif=gps_tags(-22.5, -43.25)),
    }
    camoflow.count("colours", write(tmp_path / "in", files), out, line=LINE)
    write(tmp_path, {"cameras.csv": "camera,latitude,longitude,timezone\nweir,-6.17,106.82,Asia/Jakarta\ndam,1,2,"})
    counted = camoflow.count("colours", "in", out, line=LINE, cameras="cameras.csv")
    assert [(finding.file, finding.fault) for finding in counted.findings] == [
        ("dam", "unused_camera"),
        ("p.jpg", "no_camera"),
    ]
    assert rows(out / "summary.csv", "camera", "time", "latitude", "seconds", "items") == [
        ("", "", "-22.5", "", "1"),
        ("weir", "2026-05-01T08:59:59+07:00", "-6.17", "1.0", "0"),
        ("weir", "2026-05-01T09:00:00+07:00", "-6.17", "3.0", "3"),
        ("weir", "2026-05-01T09:10:00+07:00", "-6.17", "4.0", "1"),
    ]
    assert rows(out / "hourly.csv", "hour", "kind", "items", "seconds")[2] == (
        "2026-05-01T09:00:00+07:00",
        "bottle",
        "3",
        "7.0",
    )
    last = json.loads((out / "items.geojson").read_text())["features"][-1]
    assert last["geometry"]["coordinates"] == [106.82, -6.17]
    assert (last["properties"]["kind"], last["properties"]["time"]) == ("bottle", "2026-05-01T09:10:01+07:00")


@pytest.mark.parametrize(("name", "format"), [("a.mp4", "mp4"), ("a.mts", "mpegts")])
def test_a_killed_count_resumes_within_the_video_with_the_same_result(tmp_path, looks, monkeypatch, name, format):
    scene = with_squares(water(1000), [(30 + 45 * n, 20 + 37 * n % 140, (BOTTLE, BAG)[n % 2]) for n in range(21)])
    pan = [np.ascontiguousarray(scene[:, left : left + 320]) for left in range(0, 680, 7)]
    write(tmp_path / "in", {name: video(pan, format=format)})
    assert camoflow.count("colours", "in", "whole", line=LINE).items == 15
    frames = len(looks)

    def kill():
        raise KeyboardInterrupt

    looks.clear()
    looks.at[40] = kill
    monkeypatch.setattr(saving, "MIN_SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(saving, "_MAX_SHARE_OF_TIME", float("inf"))
    with pytest.raises(KeyboardInterrupt):
        camoflow.count("colours", "in", "killed", line=LINE)
    assert "not been counted yet" in read_count(tmp_path / "killed").unread[name]
    looks.clear()
    camoflow.count("colours", "in", "killed", line=LINE)
    assert len(looks) == frames - 39

    def files_in(folder):
        return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}

    assert files_in(tmp_path / "killed") == files_in(tmp_path / "whole")


def test_later_runs_count_only_what_is_new_and_lose_nothing(footage, looks):
    out = footage / "count"  # its thumbnails and annotated videos are no footage

    def count():
        looks.clear()
        counted = camoflow.count("colours", footage, out, annotate=True)
        return counted.items, len(looks), [finding.fault for finding in counted.findings]

    assert count() == (3, 20, [])
    shutil.copy(footage / "a.mp4", footage / "0 copy.mp4")
    assert count() == (3, 0, ["copy"])
    (footage / "a.mp4").unlink()
    assert count() == (3, 0, [])
    (footage / "0 copy.mp4").unlink()
    assert count() == (3, 0, [])
    write(footage, {"a.mp4": drifting(1, 0)})
    assert count() == (4, 20, [])
    write(footage, {"a.mp4": drifting(1, 1)})
    assert count() == (5, 20, ["changed"])
    assert rows(out / "items.csv", "id", "file") == [
        ("5", "a (2).mp4"), ("6", "a (2).mp4"), ("1", "a.mp4"), ("2", "a.mp4"), ("3", "a.mp4"),
    ]  # fmt: skip
    assert len(list(out.glob("thumbnails/*/*"))) == 5


def test_a_new_cards_file_of_the_same_name_does_not_replace_the_old_one(tmp_path, out):
    for day in (1, 2):
        write(tmp_path / "card", {"GOPR0001.MP4": drifting(tags={"creation_time": f"2026-05-0{day}T08:00:00Z"})})
        assert camoflow.count("colours", "card", out).items == 3 * day


def test_other_rules_and_another_model_are_refused_unless_it_is_for_the_new_footage(footage, out):
    camoflow.count("colours", footage, out, line=LINE)
    before = (out / "count.json").read_bytes()
    for model, options, message in [
        ("colours", {}, "with --line 160,0,160,180, and this run has no --line"),
        ("colours", {"line": LINE, "every": 1}, "with --every 0.2, and this run has --every 1.0"),
        ("colours", {"line": LINE, "threshold": 0.5}, "with no --threshold"),
        ("boxes", {"line": LINE}, "counted by colours, and this is boxes.*--new-model"),
    ]:
        with pytest.raises(CamoflowError, match=message):
            camoflow.count(model, footage, out, **options)
    assert (out / "count.json").read_bytes() == before
    counted = camoflow.count("boxes", write(footage, {"p.png": water()}), out, line=LINE, new_model=True)
    assert counted.by_kind == {"bottle": 2, "bag": 1, "object": 2}
    assert [each.model for each in read_count(out).footage] == ["colours", "boxes"]


def test_damaged_and_growing_files_are_reported_and_counted_once_they_are_whole(footage, out, looks):
    whole = drifting(3, 1, movflags="faststart")
    write(footage, {"cut.mp4": whole[: len(whole) * 7 // 10], "empty.mp4": b"", "p.jpg": b"no"})
    looks.at[5] = lambda: write(footage, {"a.mp4": drifting() + bytes(8)})
    counted = camoflow.count("colours", footage, out)
    faults = {finding.file: finding.fault for finding in counted.findings}
    assert faults == {
        "a.mp4": "still_changing",
        "cut.mp4": "damaged",
        "empty.mp4": "undecodable",
        "p.jpg": "undecodable",
    }
    assert read_count(out).unread.keys() == faults.keys()
    assert 0 < counted.seconds < 3
    assert camoflow.count("colours", write(footage, {"cut.mp4": whole}), out).items == 7
    assert list(read_count(out).unread) == ["empty.mp4", "p.jpg"]


def test_nothing_found_is_an_answer(tmp_path, out, command):
    write(tmp_path, {"a.mp4": drifting(0, 0)})
    assert "Counted 0 items" in command("count", "colours", "a.mp4", "--out", "out", "--annotate")
    assert (out / "items.csv").read_text().startswith("id,kind,")
    assert rows(out / "summary.csv", "file", "items") == [("a.mp4", "0")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"line": "0.5,0,0.5,1"}, "expected two points in pixels"),
        ({"line": "960,0,960,1080"}, "--line lies outside its 320 × 180 pixels"),
        ({"region": "1,2,3"}, "expected a rectangle"),
        ({"every": 0}, "'every' is 0"),
        ({"model": "left"}, "is for detectors"),
        ({"path": "nowhere"}, "does not exist"),
        ({"out": "river"}, "holds the footage"),
        ({"out": "mine"}, "items.csv' already exists"),
        ({"cameras": "starts.csv"}, "one start to both"),
    ],
)
def test_mistakes_are_named(footage, tmp_path, options, message):
    write(tmp_path, {"mine/items.csv": "", "starts.csv": "files,start\n*,2026-05-01", "river/b.mp4": b""})
    with pytest.raises(CamoflowError, match=message):
        camoflow.count(**{"model": "colours", "path": "river", "out": "out"} | options)


def test_two_counts_cannot_share_a_folder(footage, out):
    with FileLock(out / ".lock"), pytest.raises(CamoflowError, match="Another command is counting"):
        camoflow.count("colours", footage, out)


def test_an_annotated_stretch_shows_the_boxes_where_the_items_are(tmp_path, out):
    write(tmp_path, {"a.mp4": river(lambda time: [(60 * time, 90, BAG)], seconds=5)})
    camoflow.count("colours", "a.mp4", out, line=LINE)
    (counted,) = read_count(out).footage
    annotate(out, counted, tmp_path / "clip.mp4", start=2, end=4)
    with av.open(str(tmp_path / "clip.mp4")) as clip:
        assert (clip.streams.video[0].cctx.codec.name, clip.streams.video[0].cctx.pix_fmt) == ("h264", "yuv420p")
        frames = [(frame.time, frame.to_ndarray(format="rgb24").astype(int)) for frame in clip.decode(video=0)]
    assert [time for time, _ in frames] == pytest.approx(np.arange(20) / 10)
    # At 3.5 s, which lies between two of the frames that were counted. The clip has twice the video's size.
    red, green, blue = frames[15][1][170:190].transpose(2, 0, 1)
    box_columns = np.flatnonzero(((green > red + 50) & (blue > red + 50)).all(axis=0))
    assert box_columns[[0, -1]] / 2 == pytest.approx([210 - 7, 210 + 7], abs=1.5)
    assert ((red > blue + 60) & (green > blue + 40))[:, 319:322].any(axis=1).all()

    write(tmp_path, {"a.mp4": drifting()})
    with pytest.raises(CamoflowError, match="gone or changed"):
        annotate(out, counted, tmp_path / "clip.mp4")
