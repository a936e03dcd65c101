import subprocess
import sys

from tests.helpers import ROOT


def test_the_baselines_command_runs_on_components_alone(drawn, tiny):
    absent = [
        "prefect",
        "mlflow",
        "fiftyone",
        "great_expectations",
        "boto3",
        "pydantic",
        "pyarrow",
        "diffusers",
        "pycocotools",
    ]
    script = f"import sys; sys.modules.update(dict.fromkeys({absent})); from benchmarks.baselines import main; main()"
    folders = ["--train", drawn / "train", "--test", drawn / "test", "--salient", drawn / "salient"]
    small = ["--models", "pfnet", "--backbone", tiny.resnet, "--set", "epochs=1", "input_side=64"]
    done = subprocess.run([sys.executable, "-c", script, *folders, *small], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "| pfnet on resnet | original | 0." in done.stdout
    assert "| pfnet on resnet | generated | 0." in done.stdout
