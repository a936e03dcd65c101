import numpy as np

from camoflow.components.datasets.demo_images import draw_ball
from camoflow.components.imaging.compositing import at_most
from camoflow.flows.discovery import Request, make_detector, zoom_of_request
from camoflow.flows.inputs.predictor import open_model
from camoflow.infra.workspace import Workspace
from tests.helpers import write


def test_rows_without_pseudo_data_get_the_zoom_that_odr_takes_from_it(drawn, tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("CAMOFLOW_HOME", str(tmp_path / "home"))
    rng = np.random.default_rng(0)
    write(tmp_path / "small", {f"{n}.png": at_most(draw_ball(rng), 24) for n in range(4)})
    request = Request(
        name="balls",
        examples=tmp_path / "small",
        scenes=drawn / "litter/scenes",
        preset="paper",
        pseudo_settings={"images": 12, "backbone": tiny.dino},
        architecture="odr",
        model_settings=tiny.settings("odr"),
    )
    workspace = Workspace.current()
    odr = open_model(workspace, make_detector(workspace, request).trained.reference).model
    assert zoom_of_request(workspace, request) == float(odr.zoom) == 1.5
