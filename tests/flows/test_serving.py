"""A stored model, through the function with which MLflow's server answers a request."""

import base64
import json
from importlib.metadata import version

import mlflow
import numpy as np
import pytest
from mlflow.pyfunc.scoring_server import invocations

import camoflow
from tests.helpers import encoded, photo


def test_a_served_model_takes_files_and_pixels_and_refuses_floats(workspace, drawn, tiny):
    camoflow.train("dinocod", drawn / "train", "moths", **tiny.settings("dinocod"))
    (description,) = workspace.root.rglob("MLmodel")
    model = mlflow.pyfunc.load_model(str(description.parent))

    def answer(images):
        request = json.dumps({"inputs": images})
        return json.loads(invocations(request, "application/json", model, model.metadata.get_input_schema()).response)

    wanted = model.predict(photo()[None])
    assert wanted.shape == (1, 64, 96)
    for image in (photo().tolist(), base64.b64encode(encoded(photo())).decode()):
        assert (np.float32(answer([image])["predictions"]) == wanted).all()
    with pytest.raises(mlflow.MlflowException) as refusal:
        answer([(photo() / 255).tolist()])
    assert refusal.value.get_http_status_code() == 400
    assert "multiply them by 255" in refusal.value.message
    assert f"camoflow=={version('camoflow')}" in (description.parent / "requirements.txt").read_text()
