"""Deep pixels, void borders, HDR and damaged videos: the object stays visible, and the repair is a finding."""

import io

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from camoflow.components.datasets.blobs import load_image, load_mask, load_void
from camoflow.components.datasets.export import whole_file
from camoflow.components.datasets.ingest.folder import read_folder
from camoflow.components.imaging.images import decode_image
from camoflow.components.imaging.location import location_of
from tests.helpers import REAL_DATA, blob_mask, encoded, needs_real_data, photo, video, write

MASK = blob_mask()
BORDER = (cv2.dilate(MASK.view(np.uint8), np.ones((5, 5))) > 0) & ~MASK
IDS = np.where(BORDER, 255, MASK).astype(np.uint8)


def faults(built):
    return [finding.fault for finding in built.findings]


def with_hot_pixel(values):
    values[60, 90] = 65535
    return values


@pytest.mark.parametrize(
    "saved",
    [
        encoded(with_hot_pixel(np.where(MASK, 30100, 30000).astype(np.uint16))),
        encoded(np.where(MASK, 4000, 900).astype(np.uint16), "TIFF"),
        encoded(np.where(MASK, 4.5, -12).astype(np.float32), "TIFF"),
        encoded(np.where(MASK, 310.0, 290).astype(np.float32), "TIFF"),
        cv2.imencode(".png", np.dstack([np.where(MASK, 4000, 900).astype(np.uint16)] * 3))[1].tobytes(),
        cv2.imencode(".tif", np.dstack([np.where(MASK, 4000, 900).astype(np.uint16)] * 3))[1].tobytes(),
    ],
    ids=["thermal", "12-bit", "celsius", "kelvin", "12-bit colour png", "12-bit colour tiff"],
)
def test_a_narrow_range_is_stretched(tmp_path, blobs, saved):
    built = read_folder(write(tmp_path, {"a.png" if b"PNG" in saved[:4] else "a.tif": saved}), blobs)
    (sample,) = built.dataset.samples
    for image in (load_image(sample, blobs), decode_image(whole_file(sample, blobs)[0])):
        assert (np.median(image[MASK]), np.median(image[~MASK])) == (255, 0)
    assert faults(built) == ["pixel_range"]


def voc_palette(ids):
    image = Image.fromarray(ids, "P")
    image.putpalette([0, 0, 0, 128, 0, 0, *[9] * 759, 224, 224, 192])
    return image


@pytest.mark.parametrize("saved", [IDS, IDS.astype(np.uint16), voc_palette(IDS), voc_palette(IDS).convert("RGB")])
def test_a_void_border_is_neither_object_nor_background(tmp_path, blobs, saved):
    built = read_folder(write(tmp_path, {"images/a.png": photo(), "masks/a.png": encoded(saved)}), blobs)
    (sample,) = built.dataset.samples
    assert (load_mask(sample, blobs) == MASK).all()
    assert (load_void(sample, blobs) == BORDER).all()
    assert faults(built) == ["void"]


@pytest.mark.parametrize("faint", [BORDER * 128, np.indices(MASK.shape).sum(axis=0) % 7 == 0, BORDER * 30])
def test_faint_values_around_a_white_object_do_not_make_it_void(tmp_path, blobs, faint):
    saved = np.where(MASK, 255, faint).astype(np.uint8)
    (sample,) = read_folder(write(tmp_path, {"images/a.png": photo(), "masks/a.png": saved}), blobs).dataset.samples
    assert (load_mask(sample, blobs) == MASK).all()


def test_masks_in_split_folders_give_their_photos_those_splits(tmp_path, blobs):
    files = {"images/a.png": photo(), "images/b.png": photo(1), "masks/train/a.png": MASK, "masks/test/b.png": MASK}
    assert [sample.split for sample in read_folder(write(tmp_path, files), blobs).dataset.samples] == ["train", "test"]


def test_masks_one_folder_further_down_pair_with_their_photos(tmp_path, blobs):
    built = read_folder(write(tmp_path, {"images/a.png": photo(), "annotations/pixels/a.png": MASK}), blobs)
    assert (load_mask(built.dataset.samples[0], blobs) == MASK).all()


@pytest.mark.parametrize(("transfer", "signal", "grey"), [(18, 0.378, 118), (16, 0.38, 100)], ids=["hlg", "pq"])
def test_hdr_grey_comes_back_as_the_grey_that_it_stands_for(tmp_path, blobs, transfer, signal, grey):
    """The HLG signal is 18% of diffuse white, and the PQ signal is 26 of its 203 cd/m²."""
    with av.open(tmp_path / "a.mkv", "w") as container:
        stream = container.add_stream("ffv1", 10, width=96, height=64, pix_fmt="yuv444p10le")
        stream.cctx.color_trc = transfer
        pixels = np.full((64, 96, 3), round(signal * 65535), np.uint16)
        frame = av.VideoFrame.from_ndarray(pixels, "rgb48le").reformat(format="yuv444p10le")
        frame.color_trc = transfer
        container.mux([*stream.encode(frame), *stream.encode()])
    built = read_folder(tmp_path, blobs, format="images")
    assert load_image(built.dataset.samples[0], blobs).mean() == pytest.approx(grey, abs=2)
    assert faults(built) == ["hdr"]


def test_decoding_goes_on_after_a_bad_packet(tmp_path, blobs):
    data = bytearray(video([photo(seed) for seed in range(20)], format="mov", codec="mpeg4"))
    with av.open(io.BytesIO(data)) as container:
        packet = list(container.demux())[3]
    data[packet.pos : packet.pos + packet.size] = bytes(packet.size)
    built = read_folder(write(tmp_path, {"a.mov": bytes(data)}), blobs, format="images", every=0.1)
    assert len(built.dataset.samples) == 19
    assert ["damaged" in finding.detail for finding in built.findings] == [True]


def test_joined_clips_give_all_their_frames(tmp_path, blobs):
    clips = [video([photo(5 * clip + seed) for seed in range(5)], format="mpegts") for clip in range(3)]
    built = read_folder(write(tmp_path, {"a.mts": b"".join(clips)}), blobs, format="images", every=0.1)
    assert [sample.stem for sample in built.dataset.samples] == [f"{tenth / 10:09.3f}s" for tenth in range(15)]
    assert faults(built) == ["joined_clips"]


def test_one_frame_missing_from_a_camcorders_stream_is_a_finding(tmp_path, blobs):
    clip = video([photo(seed) for seed in range(8)], times=[0, 1, 2, 3, 5, 6, 7, 8], format="mpegts")
    assert faults(read_folder(write(tmp_path, {"a.mts": clip}), blobs, format="images")) == ["video_gap"]


def test_a_gap_in_a_video_is_a_finding(tmp_path, blobs):
    clip = video([photo(seed) for seed in range(4)], times=[0, 1, 40, 41], format="matroska")
    built = read_folder(write(tmp_path, {"a.mkv": clip}), blobs, format="images")
    assert [finding.detail for finding in built.findings] == ["it has no frames from 0.1 to 4.0 s"]


@needs_real_data
def test_real_cameras_files_are_upright_and_placed(blobs):
    folder = REAL_DATA / "camera"
    samples = read_folder(folder, blobs, format="images", every=0.2).dataset.samples
    frames = [sample for sample in samples if sample.name.startswith("ios9")]
    assert [frame.stem for frame in frames] == ["00000.000s", "00000.200s", "00000.400s"]
    assert all(frame.height > frame.width for frame in frames)
    assert location_of((folder / "IMG_5195.HEIC").read_bytes()) == pytest.approx((-94.28877, 39.05134), abs=1e-5)
    assert location_of((folder / "DJI_0024.JPG").read_bytes()) == pytest.approx((-91.9937, 46.8429), abs=2e-4)
