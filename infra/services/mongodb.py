"""The MongoDB that FiftyOne needs: the user's, FiftyOne's own, or one that is installed."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

from camoflow.components.errors import CamoflowError
from camoflow.infra.services.lifecycle import LOOPBACK, Service, running
from camoflow.infra.workspace import Workspace

ADVICE = (
    "Put `mongod` 6 or later on PATH (for example `micromamba create -p DIR -c conda-forge mongodb`), "
    "or set FIFTYONE_DATABASE_URI to a database of your own."
)
_NONE_FOUND = f"Browsing needs MongoDB, and none was found. {ADVICE}"


class NoDatabase(CamoflowError):
    pass


def find_mongod() -> str | None:
    fiftyone = find_spec("fiftyone")
    own = [Path(folder, "db", "bin") for folder in (fiftyone and fiftyone.submodule_search_locations) or ()]
    from_make_setup = Path(sys.prefix, "mongodb", "bin")
    return shutil.which("mongod", path=os.pathsep.join(map(str, [*own, os.environ.get("PATH", ""), from_make_setup])))


def mongodb_service(workspace: Workspace) -> Service:
    program = find_mongod()
    if program is None:
        raise NoDatabase(_NONE_FOUND)
    options = ["--dbpath", str(workspace.folder("mongodb")), "--bind_ip", LOOPBACK, "--wiredTigerCacheSizeGB", "0.25"]
    options += ["--nounixsocket"] if os.name == "posix" else []
    return Service("mongodb", 27117, lambda port: [program, *options, "--port", str(port)], {}, "mongodb", ADVICE)


def describe_database() -> str:
    """Raises `NoDatabase` with what to do, if browsing would not work."""
    if not (uri := os.environ.get("FIFTYONE_DATABASE_URI")):
        if program := find_mongod():
            return program
        raise NoDatabase(_NONE_FOUND)
    from pymongo import MongoClient
    from pymongo.errors import PyMongoError

    try:
        client: MongoClient[dict[str, object]] = MongoClient(uri, serverSelectionTimeoutMS=5000)
        with client:
            return f"MongoDB {client.server_info()['version']} answers at FIFTYONE_DATABASE_URI"
    except (PyMongoError, ValueError) as error:
        raise NoDatabase(
            f"Nothing usable answers at FIFTYONE_DATABASE_URI ({type(error).__name__}). {ADVICE}"
        ) from None


@contextmanager
def database(workspace: Workspace) -> Iterator[str]:
    """A MongoDB URI that is good for as long as the block runs."""
    if uri := os.environ.get("FIFTYONE_DATABASE_URI"):
        describe_database()
        yield uri
    else:
        with ExitStack() as stack:
            try:
                uri = stack.enter_context(running(workspace, mongodb_service(workspace)))
            except CamoflowError as error:
                raise NoDatabase(str(error)) from error
            yield uri
