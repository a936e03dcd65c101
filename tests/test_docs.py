"""The manual's commands, run as they are written. Only the defaults are swapped, for small networks and few steps."""

import dataclasses
import re
import shlex
import shutil
import sys

import numpy as np
import pytest
from PIL import Image
from typer.main import get_command

import camoflow
from camoflow.components.architectures import ARCHITECTURES, model_class
from camoflow.components.camdiff.settings import GENERATORS
from camoflow.components.datasets.demo_images import draw_camouflage_demo
from camoflow.components.pseudo.settings import PseudoSettings
from camoflow.flows.cli.commands import app
from camoflow.flows.cli.options import spread_lists
from camoflow.flows.recipes import settings
from camoflow.flows.recipes.recipe import JOBS, Counting
from camoflow.infra.services.mongodb import find_mongod
from tests.helpers import ROOT, needs, video, write
from tests.tiny_models import FAINT_BOXES

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines())
    words = (shlex.split(part, comments=True) for line in lines for part in line.split(" && "))
    return [spread_lists(command[1:]) for command in words if command[:1] == ["camoflow"]]


@pytest.fixture(scope="module")
def newcomer(tmp_path_factory, drawn, tiny):
    """A folder with the data that the pages speak of."""
    folder = tmp_path_factory.mktemp("newcomer")
    draw_camouflage_demo(folder / "other", seed=1, train=0, test=4)
    copies = {
        "data/train": "train",
        "data/CAMO": "test",
        "data/CHAMELEON": folder / "other/test",
        "data/salient": "salient",
    }
    copies |= {"bottles": "litter/examples", "survey": "litter/scenes", "labelled": "litter/test"}
    for name, source in copies.items():
        shutil.copytree(drawn / source, folder / name)
    write(
        folder, {"bridge.mp4": video([np.asarray(Image.open(file)) for file in (folder / "survey").iterdir()], rate=1)}
    )
    small = {"epochs": 1, "images": 16, "real_windows": 16, "steps": 1, "gate_threshold": 0, "input_side": 56}
    small |= {"backbone": tiny.dino, "checker": tiny.dino, "inpainter": tiny.inpainter, "gate": tiny.clip}
    small |= {"refiner_views": 32, "example_windows": 8, **FAINT_BOXES}
    by_owner = {"tokencut": {"backbone": tiny.vit}, "student": tiny.settings("student")}
    build = settings.build_settings

    def build_small(kind, values, owner, *more):
        own = {field.name: small[field.name] for field in dataclasses.fields(kind) if field.name in small}
        return build(kind, values | own | by_owner.get(owner, {}), owner, *more)

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.delenv("CAMOFLOW_HOME")
        for name in dir(camoflow):
            getattr(camoflow, name)
        for module in [module for name, module in sys.modules.items() if name.startswith("camoflow.flows.")]:
            if hasattr(module, "build_settings") and module is not settings:
                patch.setattr(module, "build_settings", build_small)
        # `browse` serves until Ctrl-C, which comes at once.
        patch.setattr("camoflow.flows.steps.browse.sleep", _press_ctrl_c)
        yield folder
        camoflow.down()


def _press_ctrl_c(seconds):
    raise KeyboardInterrupt


@needs(find_mongod(), "MongoDB")
@pytest.mark.parametrize(
    ("page", "results"),
    [
        ("README.md", [".camoflow/reports/camdiff/*/report.html", "found/detections.csv", "count/report.html"]),
        ("docs/camouflage.md", ["maps/masks/000.png", "moths.onnx"]),
        ("docs/surveys.md", ["counted/annotated/bridge.mp4", "counted/checks.csv", "counted/report.html"]),
        ("docs/discovery.md", ["first-look/examples.jpg", "bridge/overlays/bridge.mp4/00002.000s.jpg"]),
    ],
)
def test_the_commands_of_the_readme_and_tutorials_run(newcomer, page, results):
    for recipe in newcomer.glob("*.yaml"):
        recipe.unlink()
    for command in commands(page):
        if command != ["demo"]:  # it takes minutes, and is part of the test of a clean install
            assert not app(command, standalone_mode=False), command
    assert [result for result in results if not any(newcomer.glob(result))] == []


def test_the_python_example_runs(newcomer, capsys):
    exec(blocks("docs/python.md", "python")[0], {})
    assert 0 < float(capsys.readouterr().out.split()[-1]) < 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_parses_and_every_link_leads_somewhere(page):
    for arguments in commands(page):
        command = get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        command.make_context(command.name, arguments)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / (target or page.name)
        assert file.exists(), target
        if anchor:
            titles = re.findall("^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_every_setting_and_recipe_key_is_in_the_manual():
    settings_types = [*GENERATORS.values(), PseudoSettings, *(model_class(name).Settings for name in ARCHITECTURES)]
    for page, kinds in (("settings.md", settings_types), ("recipes.md", [*JOBS.values(), Counting])):
        text = (ROOT / "docs" / page).read_text()
        assert [
            field.name for kind in kinds for field in dataclasses.fields(kind) if f"`{field.name}`" not in text
        ] == []


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/architecture.md", "docs/your-own-model.md"])
def test_the_files_that_the_pages_about_the_code_name_exist(page):
    folders = [ROOT, *(ROOT / name for name in ("flows", "flows/steps", "infra", "components"))]
    named = set(re.findall(r"`([\w/]+(?:\.py|/))`", (ROOT / page).read_text())) - {"my_models.py"}
    assert named
    assert [name for name in named if not any((folder / name).exists() for folder in folders)] == []
