"""What `mlflow.pyfunc.load_model` runs. A copy is stored with each model, so keep what it imports stable."""

from pathlib import Path
from typing import Any

import mlflow

from camoflow.components.checkpoint import load_checkpoint
from camoflow.components.devices import choose_device
from camoflow.components.errors import CamoflowError
from camoflow.components.model import predict_array


class ServedModel(mlflow.pyfunc.PythonModel):  # type: ignore[name-defined,misc]
    def load_context(self, context: Any) -> None:
        self.model = load_checkpoint(Path(context.artifacts["checkpoint"]), choose_device())

    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        # MLflow would turn type hints here into a schema of its own.
        try:
            return predict_array(self.model, model_input)
        except CamoflowError as error:
            # MLflow's server answers with the message only for its own kind of error.
            raise mlflow.MlflowException.invalid_parameter_value(str(error)) from error


mlflow.models.set_model(ServedModel())
