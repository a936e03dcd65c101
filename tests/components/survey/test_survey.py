import csv
import json

import numpy as np
import pytest
import torch
from PIL.TiffImagePlugin import IFDRational

from camoflow.components.datasets.ingest.folder import read_folder
from camoflow.components.devices import on_device
from camoflow.components.discovery.detector import Detector, DetectorSettings
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.images import decode_image
from camoflow.components.imaging.location import location_of
from camoflow.components.survey.outputs import write_predictions
from camoflow.components.survey.photos import survey_at, survey_of
from tests.helpers import encoded, gps_tags, photo, video, write


class CountsByBrightness(Detector):
    """One object for each 50 grey levels."""

    def __init__(self):
        super().__init__(DetectorSettings(label="=bottle"))

    def detect(self, image):
        count = round(image.mean() / 50)
        return np.tile([1.0, 1, 9, 9], (count, 1)), np.full(count, 0.9)


def flat(level):
    return np.full((64, 96, 3), level, np.uint8)


CLIP = [flat(50 * (number // 10)) for number in range(35)]  # at ten frames a second, a new count each second


def table(survey, out):
    result = write_predictions(CountsByBrightness(), survey, out)
    rows = csv.DictReader((out / "detections.csv").read_text().splitlines())
    return result, list(dict.fromkeys((row["file"], row.get("seconds"), int(row["count"])) for row in rows))


@pytest.mark.parametrize(
    ("name", "format", "codec"),
    [
        ("a.MP4", "mp4", "libx264"),
        ("a.avi", "avi", "mpeg4"),
        ("a.webm", "webm", "libvpx"),
        ("a.mts", "mpegts", "libx264"),
    ],
)
def test_each_frame_has_its_time_and_its_own_count(tmp_path, name, format, codec):
    file = write(tmp_path, {name: video(CLIP, format=format, codec=codec)}) / name
    _, rows = table(survey_at(file, 1.5), tmp_path / "out")
    assert rows == [(name, "0.0", 0), (name, "1.5", 1), (name, "3.0", 3)]
    assert (tmp_path / f"out/overlays/{name}/00001.500s.jpg").exists()
    assert not (tmp_path / "out/detections.geojson").exists()


def test_times_are_the_videos_own_when_its_rate_varies(tmp_path):
    write(tmp_path / "in", {"a.mp4": video([flat(50 * n) for n in range(5)], times=[0, 1, 2, 25, 31])})
    assert table(survey_at(tmp_path / "in"), tmp_path / "out")[1] == [
        ("a.mp4", "0.0", 0),
        ("a.mp4", "2.5", 3),
        ("a.mp4", "3.1", 4),
    ]


def test_a_phones_portrait_video_is_upright(tmp_path):
    (frame,) = survey_at(write(tmp_path, {"a.mov": video([photo()], format="mov", rotation=-90)}))
    assert np.abs(decode_image(frame.read()).astype(int) - np.rot90(photo(), -1)).mean() < 8


def test_broken_videos_live_photos_and_playlists_are_set_aside_and_the_rest_goes_on(tmp_path):
    whole = video([photo(n) for n in range(60)], movflags="faststart")
    files = {
        "cut.mp4": whole[: len(whole) // 2],
        "empty.mp4": b"",
        "p.jpg": flat(100),
        "p.MOV": video(CLIP, format="mov"),
    }
    files |= {"list.mp4": "ffconcat version 1.0\nfile p.MOV\n"}
    result, rows = table(survey_at(write(tmp_path / "in", files)), tmp_path / "out")
    assert [finding.file for finding in result.findings] == ["cut.mp4", "empty.mp4", "list.mp4", "p.MOV"]
    assert rows[0] == ("p.jpg", "", 2)
    assert {file for file, _, _ in rows} == {"p.jpg", "cut.mp4"}


def test_a_run_where_everything_fails_is_a_failed_run(tmp_path):
    with pytest.raises(CamoflowError, match=r"None of the images could be read. 'a.jpg': the file is empty"):
        table(survey_at(write(tmp_path, {"a.jpg": b"", "b.mp4": b"no"})), tmp_path / "out")


def test_stored_frames_give_the_table_of_their_video(tmp_path, blobs):
    folder = write(tmp_path / "in", {"day 1/a.mp4": video(CLIP)})
    stored = read_folder(folder, blobs, format="images", every=2).dataset
    assert table(survey_of(stored.samples, blobs), tmp_path / "a")[1] == table(survey_at(folder, 2), tmp_path / "b")[1]
    assert len(stored.samples) == 2
    assert "--every" in read_folder(folder, blobs).findings[0].detail


def test_results_within_the_survey_are_taken_neither_for_photos_nor_for_labels(tmp_path, blobs):
    write(tmp_path, {"a.jpg": flat(50)})
    assert table(survey_at(tmp_path), tmp_path / "first")[1] == table(survey_at(tmp_path), tmp_path / "second")[1]
    dataset = read_folder(tmp_path, blobs).dataset
    assert (dataset.kind, len(dataset.samples)) == ("images", 1)


def test_photos_with_a_position_are_mapped_with_their_counts(tmp_path):
    files = {"rio.jpg": encoded(flat(100), "JPEG", exif=gps_tags(-22.9068, -43.1729)), "nowhere.jpg": flat(50)}
    files["ganga.png"] = encoded(flat(0), exif=gps_tags(25.3176, 82.9739))
    table(survey_at(write(tmp_path / "in", files)), tmp_path / "out")
    mapped = json.loads((tmp_path / "out/detections.geojson").read_text())
    assert [(f["properties"], f["geometry"]) for f in mapped["features"]] == [
        ({"file": "ganga.png", "count": 0}, {"type": "Point", "coordinates": [82.9739, 25.3176]}),
        ({"file": "rio.jpg", "count": 2}, {"type": "Point", "coordinates": [-43.1729, -22.9068]}),
    ]
    assert ",'=bottle," in (tmp_path / "out/detections.csv").read_text()


@pytest.mark.parametrize("format", ["JPEG", "WEBP", "TIFF", "HEIF"])
def test_every_format_gives_its_position(format):
    from pillow_heif import register_heif_opener

    register_heif_opener()
    assert location_of(encoded(photo(), format, exif=gps_tags(51.5, -0.125).tobytes())) == (-0.125, 51.5)


@pytest.mark.parametrize(
    "tags",
    [
        gps_tags(0, 0),
        gps_tags(95, 10),
        gps_tags(5, 10, GPSStatus="V"),
        gps_tags(5, 10, GPSLatitudeRef=None),
        gps_tags(5, 10, GPSLatitude=(IFDRational(0, 0),) * 3),
    ],
    ids=["no fix", "off the globe", "void", "no hemisphere", "not a number"],
)
def test_a_doubtful_position_is_none(tags):
    assert location_of(encoded(photo(), "JPEG", exif=tags)) is None


def test_lanes_keep_the_order_share_the_threads_and_give_them_back():
    def look(batch):
        return [(batch[0], torch.get_num_threads(), torch.is_grad_enabled())]

    before, cpu = torch.get_num_threads(), torch.device("cpu")
    torch.set_num_threads(2)
    try:
        assert list(on_device(look, range(9), cpu)) == [(n, 1, False) for n in range(9)]
        assert list(on_device(look, [0], cpu)) == list(on_device(look, [0, 1], cpu, False))[:1] == [(0, 2, False)]
    finally:
        torch.set_num_threads(before)
