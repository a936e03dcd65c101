"""A group of processes on this machine that train one model together.

PyTorch's own launcher is not used, because its rendezvous listens on every network interface. Here the processes
meet through a file, and talk on loopback.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from camoflow.components.devices import choose_device, group_size
from camoflow.components.errors import CamoflowError
from camoflow.infra.workspace import Workspace

_ARGUMENTS = "arguments.json"


def run_group(workspace: Workspace, module: str, processes: int, arguments: Mapping[str, Any]) -> None:
    """Run `python -m module` in each process, and wait for all. The module gets `arguments` from `join_group`."""
    shared_environment = os.environ | {
        "CAMOFLOW_HOME": str(workspace.root),
        "CAMOFLOW_STORE": workspace.store_location,
        "WORLD_SIZE": str(processes),
        "LOCAL_WORLD_SIZE": str(processes),
        "MASTER_ADDR": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "NCCL_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // processes)),
    }
    with tempfile.TemporaryDirectory(dir=workspace.cache("scratch")) as meeting_place:
        Path(meeting_place, _ARGUMENTS).write_text(json.dumps(arguments), encoding="utf-8")
        ranks = [
            subprocess.Popen(
                [sys.executable, "-m", module, meeting_place],
                env=shared_environment | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
                stdin=subprocess.PIPE,
                stdout=2,  # standard output belongs to the command's result
            )
            for rank in range(processes)
        ]
        try:
            _wait_for_all_or_a_failure(ranks)
        finally:
            for rank in ranks:
                rank.kill()
                rank.communicate()
    if any(rank.returncode for rank in ranks):
        raise CamoflowError("A training process failed; its error is above. Repeating the command resumes the run.")


def join_group() -> dict[str, Any]:
    """In a process that `run_group` started: meet the others, and give the arguments, which name a `device`."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    meeting_place = Path(sys.argv[1])
    arguments: dict[str, Any] = json.loads((meeting_place / _ARGUMENTS).read_bytes())
    torch.distributed.init_process_group(
        backend="nccl" if choose_device(arguments["device"]).type == "cuda" else "gloo",
        init_method=(meeting_place / "rendezvous").as_uri(),
        rank=rank_in_group(),
        world_size=group_size(),
    )
    return arguments


def rank_in_group() -> int:
    return int(os.environ.get("RANK", "0")) if group_size() > 1 else 0


def _wait_for_all_or_a_failure(ranks: list[subprocess.Popen[bytes]]) -> None:
    while True:
        exit_codes = [rank.poll() for rank in ranks]
        if None not in exit_codes or any(exit_codes):
            return
        time.sleep(0.2)


def _end_with_parent() -> None:
    os.read(0, 1)  # returns when the parent's end of the pipe closes
    os._exit(1)
