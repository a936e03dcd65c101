"""Finding a workspace, moving it, and opening one that an earlier release made."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import camoflow
from camoflow.components.datasets.reviews import reviewed_boxes
from camoflow.components.errors import CamoflowError
from camoflow.infra.store.reviews import all_reviews
from camoflow.infra.workspace import Workspace
from tests.helpers import COMMAND, ROOT, cli, needs, photo, write

RELEASE = "9499e7b"  # 0.2.0, the first with format 1
has_release = subprocess.run(["git", "cat-file", "-e", RELEASE], cwd=ROOT, capture_output=True).returncode == 0

# The release runs this, so it imports from where the release has its modules.
MAKE_A_WORKSPACE = """
import json, sys, camoflow
from camoflow.components.datasets.reviews import Review, TaggedBox
from camoflow.components.datasets.sample import Box
from camoflow.infra.reviews import update_reviews
from camoflow.infra.workspace import Workspace

assert camoflow.__version__ == "0.2.0"
drawn, segmenter, detector, methods = sys.argv[1], *map(json.loads, sys.argv[2:])
camoflow.ingest(f"{drawn}/train", "moths")
camoflow.generate_camdiff("moths", "pasted", "paste", f"{drawn}/salient")
for seed in range(2):
    camoflow.promote(camoflow.train("dinocod", "pasted", "moths", seed=seed, **segmenter).reference)
camoflow.ingest(f"{drawn}/litter/scenes", "scenes")
for seed in range(2):
    camoflow.discover(f"{drawn}/litter/examples", "scenes", "bottles", f"found{seed}", seed=seed, images=12, **detector)
store = Workspace.current().store
first, second, *_ = store.load(store.find("scenes")).samples
right = TaggedBox(Box((1, 2, 30, 40), "bottles"), ("right",))
reviews = {first.identity: Review(first, ("reject",)), second.identity: Review(second, (), (right,))}
update_reviews(store, "scenes", reviews)
camoflow.export("pasted", "before/pasted")
for method, settings in methods.items():
    camoflow.train(method, "bottles-pseudo", f"by-{method}", **settings)
    camoflow.predict(f"by-{method}", f"{drawn}/litter/test", f"methods/{method}")
camoflow.predict("moths", f"{drawn}/test", "before/moths")
camoflow.predict("bottles", f"{drawn}/litter/test", "before/bottles")
"""


def contents(folder, pattern="**/*"):
    return {file.relative_to(folder): file.read_bytes() for file in folder.glob(pattern) if file.is_file()}


@pytest.fixture(scope="module")
def released(tmp_path_factory, drawn, tiny):
    """A project folder with a workspace that the release made."""
    source, project = tmp_path_factory.mktemp("release"), tmp_path_factory.mktemp("project")
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True).stdout
    subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    detector = {"backbone": tiny.dino, "checker": tiny.dino, "epochs": 4, "real_windows": 16, "learning_rate": 0.03}
    methods = {"odr": tiny.settings("odr"), "found": {"backbone": tiny.vit, "epochs": 1, "steps_per_epoch": 2}}
    settings = map(json.dumps, [tiny.settings("dinocod"), detector, methods])
    environment = os.environ | {"PYTHONPATH": str(source), "CAMOFLOW_HOME": str(project / ".camoflow")}
    subprocess.run([sys.executable, "-c", MAKE_A_WORKSPACE, drawn, *settings], cwd=project, env=environment, check=True)
    return project


@needs(has_release, "the repository's history")
@pytest.mark.parametrize("way", ["copied", "moved"])
def test_a_workspace_of_the_release_works_whole_in_a_new_place(released, drawn, tiny, tmp_path, monkeypatch, way):
    project = Path(shutil.copytree(released, tmp_path / "new place"))
    original = contents(released)
    if way == "moved":
        released.rename(tmp_path / "out of sight")
    monkeypatch.delenv("CAMOFLOW_HOME")
    monkeypatch.chdir(project / "before")

    camoflow.export("pasted", "../after/pasted")
    camoflow.predict("moths", drawn / "test", "../after/moths")
    camoflow.predict("bottles", drawn / "litter/test", "../after/bottles")
    for results in ("pasted/**/*", "moths/masks/*", "*/detections.json"):
        assert contents(project / "after", results) == contents(project / "before", results) != {}
    assert json.loads((project / "after/bottles/detections.json").read_bytes())["annotations"]
    (reviewed,) = reviewed_boxes(all_reviews(Workspace.current().store), "bottles").samples
    assert reviewed.boxes[0].xyxy == (1, 2, 30, 40)
    assert camoflow.ingest(drawn / "litter/scenes", "scenes").samples == 7
    assert [camoflow.rollback(name).champion for name in ("moths", "bottles")] == [1, 1]
    assert camoflow.refit("bottles").reference == "bottles@3"
    assert camoflow.train("dinocod", "moths", "moths", **tiny.settings("dinocod")).version == 3
    assert camoflow.evaluate("moths@3", drawn / "test").datasets["test"].images == 6
    checked = camoflow.check()
    assert (checked.models, checked.lost) == (8, [])

    if way == "moved":
        assert not released.exists()
        (tmp_path / "out of sight").rename(released)
    assert contents(released) == original


@needs(has_release, "the repository's history")
def test_the_models_of_the_release_travel(released, drawn, tmp_path, monkeypatch):
    monkeypatch.setenv("CAMOFLOW_HOME", str(shutil.copytree(released / ".camoflow", tmp_path / "home")))
    for name, photos, results in (("moths", "test", "masks/*"), ("bottles", "litter/test", "detections.json")):
        file = camoflow.export_model(name, tmp_path / f"{name}.camoflow", thumbprints=True).out
        camoflow.predict(file, drawn / photos, tmp_path / name)
        assert contents(tmp_path / name, results) == contents(released / "before" / name, results) != {}
    camoflow.import_model(file, "theirs")
    assert camoflow.refit("theirs").reference == "theirs@2"


@needs(has_release, "the repository's history")
@pytest.mark.parametrize("method", ["odr", "found"])
def test_the_papers_methods_of_the_release_give_the_same_boxes(released, drawn, tmp_path, monkeypatch, method):
    monkeypatch.setenv("CAMOFLOW_HOME", str(shutil.copytree(released / ".camoflow", tmp_path / "home")))
    camoflow.predict(f"by-{method}", drawn / "litter/test", tmp_path / "now")
    now, then = (
        json.loads((folder / "detections.json").read_bytes())["annotations"]
        for folder in (tmp_path / "now", released / "methods" / method)
    )
    assert now == then != []


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.delenv("CAMOFLOW_HOME")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_commands_that_only_read_create_no_workspace_and_say_where_they_looked(project, drawn, monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_: "")
    for command in (camoflow.datasets, camoflow.models, camoflow.gc, camoflow.check, camoflow.doctor, camoflow.status):
        command()
    mistakes = [
        lambda: camoflow.export("moths", "out"),
        lambda: camoflow.datasets("moths"),
        lambda: camoflow.predict("moths", drawn / "test", "out"),
        lambda: camoflow.evaluate("moths", drawn / "test"),
        lambda: camoflow.export_model("moths", "out"),
        lambda: camoflow.browse("moths"),
        lambda: camoflow.rollback("moths"),
        lambda: camoflow.remove("moths"),
    ]
    for mistake in mistakes:
        with pytest.raises(CamoflowError, match=f"Known in the workspace {project / '.camoflow'}: none yet"):
            mistake()
    assert list(project.iterdir()) == []


def test_a_name_that_is_also_a_changed_folder_says_which_it_means(project):
    write(project / "site", {f"{n}.png": photo(n) for n in range(3)})
    stored = camoflow.ingest("site", "site")
    assert cli("export", "site", "--out", "same").stderr == ""
    write(project / "site", {f"{n}.png": photo(n) for n in range(3, 13)})
    said = cli("export", "site", "--out", "older").stderr
    assert f"'site' means the stored dataset {stored.reference} of 3 samples" in said
    assert "now holds 13" in said
    assert camoflow.export("site/", "newer").samples == 13


def test_the_version_and_completion_of_names(project, drawn):
    assert cli("--version").stdout == f"camoflow {camoflow.__version__}\n"
    for name in ("moths", "frogs"):
        camoflow.ingest(drawn / "test", name)
    asking = {"_CAMOFLOW_COMPLETE": "complete_bash", "COMP_WORDS": "camoflow export mo", "COMP_CWORD": "2"}
    assert subprocess.run(COMMAND, env=os.environ | asking, capture_output=True, text=True).stdout.split() == ["moths"]
