import json
import os
import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

import camoflow
from tests.helpers import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
BOUNDS = {found.name: found.specifier for found in map(Requirement, PROJECT["dependencies"])}


def test_the_bounds_exclude_the_pairing_whose_app_cannot_start():
    assert "1.13.3" not in BOUNDS["fiftyone"]
    assert "3.10.0" not in BOUNDS["prefect"]


def test_the_releases_that_are_tested_lie_within_the_bounds():
    pinned = (line.split("==") for line in (ROOT / "constraints.txt").read_text().splitlines() if "==" in line)
    assert [name for name, release in pinned if release not in BOUNDS.get(name.replace("_", "-"), release)] == []


def test_the_changelog_starts_with_this_version():
    assert (ROOT / "CHANGELOG.md").read_text().split("\n## ")[1].startswith(camoflow.__version__)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_clean_install_runs_demo_init_and_schedule(tmp_path, drawn, source):
    """`git` installs the last commit."""
    environment = {
        name: value for name, value in os.environ.items() if name not in ("CAMOFLOW_HOME", "OMP_NUM_THREADS")
    }

    def run(program, *arguments):
        done = subprocess.run([program, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run(sys.executable, "-m", "venv", "env")
    if source == "wheel":
        run("env/bin/pip", "wheel", "--no-deps", ROOT)
    run("env/bin/pip", "install", next(tmp_path.glob("*.whl"), f"git+{ROOT.as_uri()}"))
    assert json.loads(run("env/bin/camoflow", "demo", "--json")).keys() == {"camdiff", "discovery"}
    run("env/bin/camoflow", "init", "discovery")
    for folder in ("examples", "scenes"):  # where the template looks for them
        shutil.copytree(drawn / "litter" / folder, tmp_path / "data" / folder)
    assert "nightly/bottles runs at" in run("env/bin/camoflow", "schedule", "discovery.yaml", "--cron", "0 2 * * *")
