"""Connecting FiftyOne to the workspace's database, and serving its App."""

import atexit
import importlib.metadata
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from email.message import Message
from typing import Any
from unittest.mock import patch

from camoflow.components.support.source_code import modules_fingerprint
from camoflow.infra.services.lifecycle import LOOPBACK, Service
from camoflow.infra.services.mongodb import database
from camoflow.infra.viewer.media import follow_move, may_have_moved
from camoflow.infra.workspace import Workspace


def app_service(database_uri: str) -> Service:
    start = [sys.executable, "-m", "camoflow.infra.viewer.app", "--address", LOOPBACK]
    # With the buttons' code among its settings, an App that another release left running is started again.
    buttons = modules_fingerprint(["camoflow.infra.viewer.plugin"], packages=["camoflow"])
    environment = {"FIFTYONE_DATABASE_URI": database_uri, "CAMOFLOW_BUTTONS": buttons}
    return Service("fiftyone", 5151, lambda port: [*start, "--port", str(port)], environment)


def load_fiftyone() -> Any:
    """Call this before any `import fiftyone`.

    FiftyOne reads package fields that it lacks. That is an error once `importlib_metadata` is loaded, as Dask does.
    """
    strict = importlib.metadata.metadata

    def lenient(package: str) -> Message:
        fields = Message()
        for name, value in strict(package).items():  # type: ignore[attr-defined]
            fields[name] = value
        return fields

    with patch("importlib.metadata.metadata", lenient):
        return importlib.import_module("fiftyone")


@contextmanager
def connected(workspace: Workspace) -> Iterator[str]:
    """Gives the database's URI."""
    with database(workspace) as uri:
        fo = load_fiftyone()
        from fiftyone.core.odm import database as connection

        fo.config.show_progress_bars = False
        try:
            # FiftyOne connects on first use, and keeps that connection for good.
            if fo.config.database_uri != uri:
                fo.config.database_uri = uri
                _forget_connection()
            if not os.environ.get("FIFTYONE_DATABASE_URI") and may_have_moved(workspace):
                follow_move(workspace)
            yield uri
        finally:
            # At exit FiftyOne would wait half a minute for a server that may have stopped by then.
            atexit.unregister(connection._delete_non_persistent_datasets_if_allowed)


def _forget_connection() -> None:
    """Close FiftyOne's connection, and drop all that would go on using it."""
    import fiftyone as fo
    import pymongo
    from fiftyone.core.odm import database as connection
    from fiftyone.factory import repo_factory

    with pymongo.timeout(1):  # or it waits a minute to take leave of a server that has stopped
        connection._disconnect()
    fo.Dataset._instances.clear()
    repo_factory._db = None
    repo_factory.RepositoryFactory.repos.clear()
