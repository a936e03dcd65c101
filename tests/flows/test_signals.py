"""Ctrl-C in a process that has loaded MLflow."""

import os
import subprocess
import sys

import pytest

WAIT_FOR_CTRL_C = """
import signal, threading
import camoflow.infra.tracking.runs

signal.setitimer(signal.ITIMER_REAL, 30)  # ends a wait that Ctrl-C did not
try:
    threading.Timer(0.5, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    threading.Event().wait()
except KeyboardInterrupt:
    print("stopped")
"""


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_ctrl_c_ends_a_wait():
    assert subprocess.run([sys.executable, "-c", WAIT_FOR_CTRL_C], capture_output=True).stdout == b"stopped\n"
