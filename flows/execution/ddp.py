"""Training on several processes of this machine. Run as a module, this is one of them."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import torch

from camoflow.components.devices import choose_device
from camoflow.components.errors import CamoflowError
from camoflow.infra.workspace import Workspace


def train_on_ranks(workspace: Workspace, processes: int, arguments: dict[str, Any]) -> None:
    """Call `train_as_rank` in each process, as `accelerate launch` would, but without opening a port to others."""
    with tempfile.TemporaryDirectory(dir=workspace.cache("scratch")) as scratch:
        Path(scratch, "arguments.json").write_text(json.dumps(arguments), encoding="utf-8")
        shared = {"WORLD_SIZE": processes, "LOCAL_WORLD_SIZE": processes, "MASTER_ADDR": "127.0.0.1"}
        shared |= {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "NCCL_SOCKET_IFNAME": "lo"}
        shared |= {"OMP_NUM_THREADS": max(1, torch.get_num_threads() // processes)}
        environments = [
            {k: str(v) for k, v in (shared | {"RANK": n, "LOCAL_RANK": n}).items()} for n in range(processes)
        ]
        command = [sys.executable, "-m", "camoflow.flows.execution.ddp", scratch]
        ranks = [
            subprocess.Popen(command, env=os.environ | own, stdin=subprocess.PIPE, stdout=2) for own in environments
        ]
        try:
            while any(rank.poll() is None for rank in ranks) and not any(rank.returncode for rank in ranks):
                time.sleep(0.2)
        finally:
            for rank in ranks:
                rank.kill()
                rank.communicate()
    if any(rank.returncode for rank in ranks):
        raise CamoflowError("A training process failed; its error is above. Repeating the command resumes the run.")


def _be_a_rank(scratch: Path) -> None:
    from camoflow.flows.steps.train import train_as_rank

    def end_with_parent() -> None:
        os.read(0, 1)  # returns when the parent's end of the pipe closes
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    arguments = json.loads((scratch / "arguments.json").read_bytes())
    backend = "nccl" if choose_device(arguments["device"]).type == "cuda" else "gloo"
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    torch.distributed.init_process_group(backend, (scratch / "rendezvous").as_uri(), rank=rank, world_size=ranks)
    try:
        train_as_rank(Workspace.current(), **arguments)
    except CamoflowError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    _be_a_rank(Path(sys.argv[1]))
