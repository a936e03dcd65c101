"""What a served model accepts, in the forms in which MLflow passes a request on."""

import base64

import numpy as np
import pandas as pd
import pytest

from camoflow.components.errors import CamoflowError
from camoflow.components.imaging.requests import requested_images
from tests.helpers import encoded, photo

PIXELS = photo(width=12, height=8)
FILE = encoded(PIXELS)
TEXT = base64.b64encode(FILE).decode()


@pytest.mark.parametrize(
    "request_",
    [
        PIXELS[None],
        PIXELS[None].astype(float),
        [PIXELS.tolist()],
        FILE,
        np.array([TEXT]),
        np.array(TEXT),
        {"image": [f"data:image/png;base64,{TEXT}"]},
        pd.DataFrame({"image": [FILE]}),
    ],
    ids=lambda request: type(request).__name__,
)
def test_pixels_and_encoded_images_give_the_same_image(request_):
    (image,) = requested_images(request_)
    assert image.dtype == np.uint8
    assert (image == PIXELS).all()


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (PIXELS[None] / 255, "multiply them by 255"),
        (PIXELS[None] - 128.0, "values run from"),
        (PIXELS[None].astype(int) * 257, "values run from"),
        (PIXELS[None] * np.nan, "values run from"),
        (PIXELS[None] + 0.5, "not whole numbers"),
        (PIXELS.transpose(2, 0, 1)[None], "shape"),
        (PIXELS, "shape"),
        ([[[[1, 2, 3]], []]], "differ in length"),
        (["photo.jpg"], "not base64"),
        ([b"words"], "not an image"),
        ([None], "other than numbers"),
        ([], "no image"),
    ],
)
def test_what_is_not_pixels_is_refused(request_, cause):
    with pytest.raises(CamoflowError, match=cause):
        requested_images(request_)
