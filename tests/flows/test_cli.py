import subprocess
import sys

import pytest

from camoflow.components.errors import CamoflowError
from camoflow.flows.options import spread_lists
from camoflow.flows.recipes import TEMPLATES, init, read_recipe
from tests.helpers import cli, write


def test_json_is_one_object_and_light_commands_load_no_torch(workspace, drawn):
    ingested = cli("ingest", drawn / "test", "--name", "moths", "--json")
    assert (ingested["name"], ingested["samples"], ingested["reused"], ingested["findings"]) == ("moths", 6, 0, [])
    assert ingested["version"] in cli("datasets").stdout
    assert cli("score", drawn / "test/masks", drawn / "test", "--json")["metrics"]["mae"] == 0
    script = f"import camoflow, sys; camoflow.ingest({str(drawn / 'train')!r}, 'b'); camoflow.datasets(); camoflow.score; sys.exit('torch' in sys.modules)"  # noqa: E501
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ingest", "nowhere", "--name", "a"], "is not a folder"),
        (["export", "nothing", "--out", "x"], "There is no dataset or folder 'nothing'"),
        (["generate", "camdiff", "a", "--name", "b", "--generator", "paste"], "needs `objects`"),
        (["generate", "camdiff", "a", "--name", "b", "--set", "ratio_mx=1"], "Did you mean 'ratio_max'"),
        (["generate", "camdiff", "a", "--name", "b", "--variants", "0"], "'variants' is 0; expected a number from 1"),
        (["run", "gone.yaml"], "camoflow init"),
    ],
)
def test_a_mistake_gets_one_message_and_no_traceback(workspace, tmp_path, arguments, message):
    done = cli(*arguments, ok=False, cwd=tmp_path)
    assert message in done.stderr
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)


def test_lists_may_follow_one_option():
    assert spread_lists(["--data", "a", "b", "--name", "n", "c"]) == ["--data", "a", "--data", "b", "--name", "n", "c"]


@pytest.mark.parametrize("template", TEMPLATES)
def test_every_template_is_a_valid_recipe(tmp_path, template):
    assert read_recipe(init(template, tmp_path / "recipe.yaml")).name
    with pytest.raises(CamoflowError, match="already exists"):
        init(template, tmp_path / "recipe.yaml")


RECIPE = "job: camdiff\nname: a\ntrain: data\\train\ntest: {camo: stored-name}\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_recipes_are_read_as_people_save_them_with_paths_relative_to_the_file(tmp_path, encoding):
    write(tmp_path, {"data/train/a": "", "recipe.yaml": RECIPE.replace("\n", "\r\n\r\n").encode(encoding)})
    recipe = read_recipe(tmp_path / "recipe.yaml")
    assert (recipe.train, recipe.test) == ((str(tmp_path / "data/train"),), {"camo": "stored-name"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (RECIPE + "seed: [1]", "Did you mean 'seeds'"),
        (RECIPE + "seeds: [one]", "'seeds.0'"),
        (RECIPE + "name: b", "'name' is given twice"),
        (RECIPE.replace("name: a\n", ""), "'name' of the recipe .* is missing"),
        (RECIPE + "x: &a [1]\ny: [" + "*a, " * 20 + "]", "aliases"),
        (RECIPE + "x: " + "[" * 5000, "levels"),
        (
            "job: discovery\nname: a\nexamples: e\nscenes: s\ncomparisons: {t: {r: {modle: odr}}}",
            "Did you mean 'model'",
        ),
    ],
    ids=range(7),
)
def test_a_bad_recipe_names_its_fault(tmp_path, text, message):
    with pytest.raises(CamoflowError, match=message):
        read_recipe(write(tmp_path, {"recipe.yaml": text}) / "recipe.yaml")
