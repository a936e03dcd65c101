import os
import signal

import pytest

import camoflow  # noqa: F401 (turns the libraries' telemetry off before any is imported)
from camoflow.components.datasets.blobs import MemoryBlobs
from camoflow.components.datasets.demo_images import draw_camouflage_demo, draw_litter_demo
from camoflow.components.datasets.ingest.folder import read_folder
from tests import tiny_models
from tests.helpers import moto_server, new_bucket

for variable in list(os.environ):
    if variable.startswith(("AWS_", "CAMOFLOW_")) or variable in (
        "MLFLOW_TRACKING_URI",
        "PREFECT_API_URL",
        "FIFTYONE_DATABASE_URI",
    ):
        del os.environ[variable]
# Tests run servers and commands side by side, and OpenMP's spinning threads slow each other tenfold on few cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.update(
    AWS_ACCESS_KEY_ID="test-key",
    AWS_SECRET_ACCESS_KEY="test-secret-that-must-not-leak",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    MLFLOW_ALLOW_PICKLE_DESERIALIZATION="false",
)


@pytest.fixture(scope="session", autouse=True)
def keep_out_of_the_home_folder(tmp_path_factory):
    for variable in ("PREFECT_HOME", "YOLO_CONFIG_DIR", "CAMOFLOW_HOME"):
        os.environ[variable] = str(tmp_path_factory.mktemp(variable.lower()))


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    from camoflow.infra.workspace import Workspace

    monkeypatch.setenv("CAMOFLOW_HOME", str(tmp_path / "home"))
    return Workspace.current()


@pytest.fixture
def command(capsys):
    """Runs a command in this process, which knows the stand-in models. Gives what it printed."""
    from camoflow.flows.cli.commands import app

    def run(*arguments):
        capsys.readouterr()
        assert not app([str(argument) for argument in arguments], standalone_mode=False)
        return capsys.readouterr().out

    return run


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """Folders: train, test, salient/{train,test} and litter/{examples,scenes,test}. Tests only read them."""
    folder = tmp_path_factory.mktemp("drawn")
    draw_camouflage_demo(folder, train=24, test=6)
    draw_litter_demo(folder / "litter", scenes=8, test=4)
    return folder


@pytest.fixture(scope="session")
def blobs():
    return MemoryBlobs()


@pytest.fixture(scope="session")
def hidden(drawn, blobs):
    return read_folder(drawn / "train", blobs).dataset


@pytest.fixture(scope="session")
def salient(drawn, blobs):
    return read_folder(drawn / "salient", blobs).dataset


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return tiny_models.Folders(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def s3_server():
    with moto_server() as address:
        yield address


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """The s3:// address of a new, empty bucket."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_server)
    return new_bucket()


@pytest.fixture(scope="session", autouse=True)
def signals_as_in_a_terminal():
    """`nohup` and a script's `&` ignore these, and the commands that the tests stop by them would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if os.name == "posix":
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
