"""Run `discover` on real sites, and print how well it does.

python -m benchmarks.discovery DATA --work DIR [--quick | --test] [--kinds] [--distil] [--set KEY=JSON ...]

DATA holds the sites that `requests.py` names. It learns from half of `valid` and scores the other half, which is what
settings are chosen on. `--test` learns from all of `valid`, and is only for final figures. Finished trials are kept in
DIR, so a later call goes on from there. Several calls at once share the work.
"""

import argparse
import json
import os
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from benchmarks.discovery.requests import QUICK, SINGLE, TOGETHER, Request
from benchmarks.discovery.tables import kinds_table, requests_table, students_table
from benchmarks.discovery.trial import run_distilling, run_trial
from benchmarks.inputs import full_path
from camoflow.components.architectures import architecture_fingerprint
from camoflow.components.support.files import write_whole
from camoflow.components.support.hashing import digest
from camoflow.components.support.runtime import collect_garbage_rarely, reuse_freed_memory
from camoflow.components.support.source_code import modules_fingerprint

_QUICK_STUDENT = {"epochs": 1}
_QUICK_SETTINGS = {"images": 500, "max_scenes": 30, "real_windows": 400, "refiner_views": 1200}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = _parser()
    options = parser.parse_args(arguments)
    reuse_freed_memory()  # as the `camoflow` command does
    collect_garbage_rarely()
    for variable in ("CAMOFLOW_STORE", "MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "FIFTYONE_DATABASE_URI"):
        os.environ.pop(variable, None)  # simulated answers must never reach a team's store
    benchmark = _Benchmark(options)
    for request in benchmark.requests:
        if not (options.data / request.site / benchmark.split).is_dir():
            parser.error(f"there is no folder {options.data / request.site / benchmark.split}")

    benchmark.run()
    results = {request: benchmark.results_of(request) for request in benchmark.requests}
    print(f"Scored on {benchmark.split}.\n")
    if benchmark.single:
        print(requests_table(benchmark.single, results))
    if benchmark.together:
        print("\n" + kinds_table(benchmark.together, results))
    if options.distil:
        students = {request: benchmark.distil(request) for request in benchmark.single}
        print("\n" + students_table(students, results))


class _Benchmark:
    def __init__(self, options: argparse.Namespace) -> None:
        self.data: Path = options.data
        self.work: Path = options.work
        self.split = "test" if options.test else "valid"
        self.draws = range(1 if options.quick else options.draws)
        self.settings = (_QUICK_SETTINGS if options.quick else {}) | dict(options.set)
        self.student_settings = (_QUICK_STUDENT if options.quick else {}) | dict(options.distil_set)

        def chosen(requests: Sequence[Request]) -> list[Request]:
            return [request for request in requests if options.only in request.name]

        self.single = chosen(QUICK if options.quick else SINGLE)
        self.together = chosen(TOGETHER) if options.kinds else []
        alone = [each for request in self.together for each in request.kinds_alone]
        self.requests = list(dict.fromkeys([*self.single, *self.together, *alone]))

        # Results of other code or settings are never mixed in.
        pseudo_code = modules_fingerprint(["camoflow.components.pseudo.preparation"], packages=["camoflow"])
        key = digest(architecture_fingerprint("exemplar"), pseudo_code, self.settings)[:8]
        self.results_folder = self.work / "results" / f"{self.split}-{key}"
        student_key = digest(architecture_fingerprint("student"), self.student_settings)[:8]
        self.students_folder = self.results_folder / f"students-{student_key}"

    def run(self) -> None:
        """First the trials whose workspace is free. Then wait for those that another call may be working on."""
        for timeout in (0, -1):
            for draw in self.draws:
                for request in self.requests:
                    try:
                        self._run_if_missing(request, draw, timeout)
                    except Timeout:
                        continue

    def results_of(self, request: Request) -> dict[int, dict]:
        return {draw: json.loads(self._file_of(request, draw).read_bytes()) for draw in self.draws}

    def distil(self, request: Request) -> dict[int, dict]:
        """The results of each draw's student, which is distilled unless they are kept."""
        results = {}
        home = self._home_of(request)
        for draw, teacher in self.results_of(request).items():
            file = self.students_folder / self._file_of(request, draw).name
            with FileLock(home / "trial.lock"):
                if not file.exists():
                    os.environ["CAMOFLOW_HOME"] = str(home / "workspace")
                    result = run_distilling(
                        request,
                        draw,
                        teacher=teacher["model"],
                        data=self.data,
                        split=self.split,
                        settings=self.student_settings,
                    )
                    write_whole(file, json.dumps(result, indent=2).encode())
            results[draw] = json.loads(file.read_bytes())
        return results

    def _home_of(self, request: Request) -> Path:
        """A site's detectors share a workspace, as a user's would. One of several kinds has its own."""
        home = self.work / (request.name if len(request.labels) > 1 else Path(request.site).name)
        home.mkdir(parents=True, exist_ok=True)
        return home

    def _run_if_missing(self, request: Request, draw: int, timeout: float) -> None:
        home = self._home_of(request)
        with FileLock(home / "trial.lock", timeout=timeout):
            if not self._file_of(request, draw).exists():
                # Reusing half of a trial's work would make it look quick, so its time is then left out.
                is_resumed = (home / "unfinished").exists()
                (home / "unfinished").touch()
                os.environ["CAMOFLOW_HOME"] = str(home / "workspace")
                result = run_trial(request, draw, data=self.data, split=self.split, settings=self.settings)
                if is_resumed:
                    result["seconds"] = None
                write_whole(self._file_of(request, draw), json.dumps(result, indent=2).encode())
                (home / "unfinished").unlink()
                print(f"{request.name}, draw {draw}: AP50 {result['scores']['ap50']:.3f}", flush=True)

    def _file_of(self, request: Request, draw: int) -> Path:
        return self.results_folder / f"{request.name}-{draw}.json"


def _setting(assignment: str) -> tuple[str, object]:
    name, _, value = assignment.partition("=")
    return name, json.loads(value)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=full_path, metavar="DATA")
    parser.add_argument("--work", type=full_path, required=True, metavar="DIR", help="for workspaces and results")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="one draw of two requests, with half the training")
    mode.add_argument("--test", action="store_true", help="score on `test`")
    parser.add_argument("--kinds", action="store_true", help="also compare several kinds together and apart")
    parser.add_argument("--draws", type=int, default=3, help="of the ten examples")
    parser.add_argument("--only", default="", metavar="TEXT", help="the requests whose name holds this")
    parser.add_argument("--distil", action="store_true", help="also distil each detector of one kind")
    for option, command in (("--set", "discover"), ("--distil-set", "distil")):
        parser.add_argument(option, nargs="+", type=_setting, default=[], metavar="KEY=JSON", help=f"for `{command}`")
    return parser


if __name__ == "__main__":
    main()
