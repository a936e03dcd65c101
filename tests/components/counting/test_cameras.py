from datetime import datetime

import pytest
from PIL import ExifTags, Image

from camoflow.components.counting.cameras import as_taken_by, read_cameras
from camoflow.components.counting.record import Footage
from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.location import location_of_video, time_in_name, time_of, time_of_video
from camoflow.components.imaging.video import open_video
from tests.helpers import REAL_DATA, encoded, needs_real_data, photo, write


def placed(tmp_path, table, name="weir/a.mp4", recorded_at="2026-05-01 08:30"):
    time = datetime.fromisoformat(recorded_at)
    footage = Footage(
        name=name, path=f"/cards/north/{name}", fingerprint="", model="", seconds=1, width=1, height=1, items=(),
        taken_at=time, recorded_at=time, location=None, camera=None,
    )  # fmt: skip
    footage = as_taken_by(footage, read_cameras(write(tmp_path, {"cameras.csv": table}) / "cameras.csv"))
    return footage.camera, footage.location, footage.taken_at.isoformat()


@pytest.mark.parametrize(
    "table",
    [
        "camera,latitude,longitude,timezone\nweir,-6.17,106.82,Asia/Jakarta\nbridge,1,2,\n",
        "\ufeffOur cameras\r\n\r\nName;Lat (deg);Long.;Time zone\r\nweir;−6,17;106,82;UTC+7\r\n;;;\r\n",
        "files\tcamera\tlon\tlat\ttz\nWeir\\*.MP4\tweir\t106.82\t-6.17\t+07:00\n",
        "camera,files,latitude,longitude,timezone\nweir,north,-6.17,106.82,+7\n",
    ],
)
def test_a_table_places_the_footage_however_it_was_saved(tmp_path, table):
    assert placed(tmp_path, table) == ("weir", (106.82, -6.17), "2026-05-01T08:30:00+07:00")


def test_a_zone_converts_a_time_that_has_one_and_a_later_row_adds_a_start(tmp_path):
    table = "camera,files,timezone,start\nweir,,Europe/Paris,\n,weir/b.mp4,,2026-01-02 03:04\n"
    assert placed(tmp_path, table, recorded_at="2026-05-01 08:30Z") == ("weir", None, "2026-05-01T10:30:00+02:00")
    assert placed(tmp_path, table, name="weir/b.mp4") == ("weir", None, "2026-01-02T03:04:00+01:00")
    assert placed(tmp_path, table, name="weir2/a.mp4") == (None, None, "2026-05-01T08:30:00")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("weir,106.82,-6.17,,", "line 2: latitude '106.82' and longitude '-6.17' are no place"),
        ("weir,-6.17,,,", "are no place"),
        ("weir,-6,17,106,82,,x", "more cells than the header"),
        ("weir,,,Jakarta,", "'Jakarta' is no time zone"),
        ("weir,,,,01/02/2026 08:00", "expected the year first"),
        ("weir,1,2,,\nweir,3,4,,", "lines 2 and 3 both name 'weir'"),
        ("", "no rows"),
    ],
)
def test_a_doubtful_table_is_refused(tmp_path, row, message):
    with pytest.raises(CamoflowError, match=message):
        placed(tmp_path, f"camera,latitude,longitude,timezone,start\n{row}\n")


@pytest.mark.parametrize(
    ("clock", "zone", "expected"),
    [
        ("2026:05:01 08:30:00", "+07:00", "2026-05-01 08:30:00+07:00"),
        ("2026:05:01 08:30:00", "   :  ", "2026-05-01 08:30:00"),
        ("0000:00:00 00:00:00", "", "None"),
    ],
)
def test_a_photos_time(clock, zone, expected):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: clock, ExifTags.Base.OffsetTimeOriginal: zone}
    assert str(time_of(encoded(photo(), "JPEG", exif=exif))) == expected


def test_a_clock_that_was_never_set_and_a_receiver_without_a_fix_say_nothing():
    assert time_of_video({"creation_time": "1970-01-01T00:00:00.000000Z"}) is None
    assert location_of_video({"location": "+00.0000+000.0000/"}) is None
    assert time_in_name("20261399_250000.mp4") is None


@needs_real_data
def test_real_cameras_give_their_times_and_positions():
    assert str(time_of((REAL_DATA / "camera/DJI_0024.JPG").read_bytes())) == "2016-06-23 16:32:43"
    assert str(time_of((REAL_DATA / "camera/IMG_5195.HEIC").read_bytes())) == "2021-04-11 15:47:53-05:00"
    with open_video(REAL_DATA / "camera/ios9.mov") as video:
        assert str(time_of_video(video.tags)) == "2016-02-02 10:51:27-07:00"
        assert location_of_video(video.tags) == (-111.8084, 40.6358)
