import os
import re
import resource
import subprocess
import sys

import pytest
from PIL import Image

import camoflow
from camoflow.components.datasets.sample import Finding
from camoflow.components.errors import CamoflowError
from camoflow.flows.cli.options import spread_lists
from camoflow.flows.cli.output import show_findings
from camoflow.flows.recipes.reading import read_recipe
from camoflow.flows.steps.init import TEMPLATES, init
from tests.helpers import cli, encoded, photo, write


def test_json_is_one_object_and_light_commands_load_no_torch(workspace, drawn):
    ingested = cli("ingest", drawn / "test", "--name", "moths", "--json")
    assert (ingested["name"], ingested["samples"], ingested["reused"], ingested["findings"]) == ("moths", 6, 0, [])
    assert ingested["version"] in cli("datasets").stdout
    assert cli("score", drawn / "test/masks", drawn / "test", "--json")["metrics"]["mae"] == 0
    script = f"import camoflow, sys; camoflow.ingest({str(drawn / 'train')!r}, 'b'); camoflow.datasets(); camoflow.score({str(drawn / 'test/masks')!r}, {str(drawn / 'test')!r}); sys.exit('torch' in sys.modules)"  # noqa: E501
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
        (RECIPE + "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9)), "aliases"),
        (RECIPE + "x: &a [*a]", "holds itself"),
        (RECIPE + "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(2000)), "levels"),
        (RECIPE + "#" * 100_000, "limit of 100,000 bytes"),
        (RECIPE + 'salient_train: "C:\\Users\\me"', "without double quotes"),
        (RECIPE + 'salient_train: "data\\train"', "without double quotes"),
        (RECIPE + "salient_trian:", "Did you mean 'salient_train'"),
        (RECIPE + "x: " + "[" * 5000, "levels"),
        (
            "job: discovery\nname: a\nexamples: e\nscenes: s\ncomparisons: {t: {r: {modle: odr}}}",
            "Did you mean 'model'",
        ),
    ],
    ids=range(13),
)
def test_a_bad_recipe_names_its_fault(tmp_path, text, message):
    with pytest.raises(CamoflowError, match=message):
        read_recipe(write(tmp_path, {"recipe.yaml": text}) / "recipe.yaml")


def test_a_recipes_text_stays_text_and_empty_keys_are_absent(tmp_path):
    text = "job: discovery\nname: 2026\nexamples: 007\nscenes: 2026-05-01\nlabel: no\nlabelled: 1.10\nbrowse: off\n"
    folders = {f"{name}/a": "" for name in ("007", "2026-05-01", "1.10")}
    recipe = read_recipe(write(tmp_path, {"r.yaml": text + "every: 0.50\ntest:\n", **folders}) / "r.yaml", True)
    assert (recipe.name, recipe.label, recipe.browse, recipe.every, recipe.test) == ("2026", "no", False, 0.5, {})
    assert [recipe.examples, recipe.scenes, recipe.labelled] == [str((tmp_path / file).parent) for file in folders]


def test_a_study_may_share_settings_through_many_aliases(tmp_path):
    rows = "".join(f"    row{n}: {{<<: *base, settings: {{slots: {n}}}}}\n" for n in range(1, 60))
    text = "job: discovery\nname: a\nexamples: e\nscenes: s\ntest: {t: t}\n"
    text += "comparisons:\n  c:\n    base: &base {model: odr}\n"
    recipe = read_recipe(write(tmp_path, {"r.yaml": text + rows}) / "r.yaml")
    assert [trial.model for trial in recipe.comparisons["c"].values()] == ["odr"] * 60


@pytest.mark.parametrize("path", ["data/gone", "/home/someone/data", "C:\\data\\train"])
def test_data_that_is_not_there_is_named_before_any_server_starts(workspace, tmp_path, path):
    recipe = write(tmp_path, {"r.yaml": RECIPE.replace("data\\train", path)}) / "r.yaml"
    with pytest.raises(CamoflowError, match=re.escape(f"not there: {path}. Relative paths count from {tmp_path}")):
        camoflow.run(recipe)
    assert not workspace.root.exists()


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        (RECIPE + "generate: {generater: paste}", "generator"),
        (RECIPE + "generate: {preset: fats}", "fast"),
        (RECIPE + "models: {pfnet: {epoch: 3}}", "epochs"),
        ("job: discovery\nname: a\nexamples: e\nscenes: s\nmodels: {exemplr: {epochs: 3}}", "exemplar"),
        ("job: discovery\nname: a\nexamples: e\nscenes: s\npseudo: {imgaes: 30}", "images"),
        ("job: discovery\nname: a\nexamples: e\nscenes: s\ndistil: {veiws: 30}", "views"),
        ("job: discovery\nname: a\nexamples: e\nscenes: s\ncount: {footage: f, out: o, lien: 1}", "line"),
    ],
)
def test_a_mistyped_key_at_any_depth_suggests_the_right_one(tmp_path, text, meant):
    from camoflow.flows.nightly import check_for_nights
    from camoflow.infra.workspace import Workspace

    with pytest.raises(CamoflowError, match=f"Did you mean '{meant}'"):
        check_for_nights(Workspace.current(), read_recipe(write(tmp_path, {"r.yaml": text}) / "r.yaml"))


def test_a_files_name_gives_the_terminal_no_orders(capsys):
    show_findings([Finding("[red]\x1b[2Ja.jpg", "set_aside", "undecodable", "why")])
    assert "[red]\\x1b[2Ja.jpg" in capsys.readouterr().out


def test_input_past_the_limits_is_refused_under_a_cap_on_memory_and_time(workspace, tmp_path):
    def capped():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    laughs = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
    yolo = {"images/a.jpg": photo(), "labels/a.txt": "0 .5 .5 .2 .2"}
    cases = {
        "pixels": {"a.png": encoded(Image.new("1", (20_000, 20_000)))},
        "aliases": yolo | {"data.yaml": laughs + "names: *a30"},
        "too deeply": {"a.jpg": photo(), "a.json": "[" * 10**6},
        "bytes": {"a.jpg": photo(), "a.json": ""},
    }
    for cause, files in cases.items():
        folder = write(tmp_path / str(len(cause)), files)
        if cause == "bytes":
            os.truncate(folder / "a.json", 10**11)
        done = cli(
            "ingest", folder, "--name", "a", ok=False, preexec_fn=capped, env=os.environ | {"CAMOFLOW_CORES": "2"}
        )
        assert cause in done.stderr
