"""The FiftyOne App with camoflow's buttons: `python -m camoflow.infra.viewer.app --address HOST --port PORT`."""

import os
import runpy
import tempfile
from pathlib import Path


def main() -> None:
    os.environ["FIFTYONE_SERVER"] = "1"  # FiftyOne's server sets this before it imports the library
    os.environ.setdefault("FIFTYONE_PLUGINS_CACHE_ENABLED", "true")  # or every click loads each plugin again
    import fiftyone as fo

    # FiftyOne reads plugins from one folder, so it gets a folder that leads to both ours and the user's.
    with tempfile.TemporaryDirectory(prefix="camoflow-plugins-") as folder:
        Path(folder, "camoflow").symlink_to(Path(__file__).with_name("plugin"))
        Path(folder, "yours").symlink_to(Path(fo.config.plugins_dir).resolve())
        fo.config.plugins_dir = folder
        runpy.run_module("fiftyone.server.main", run_name="__main__")


if __name__ == "__main__":
    main()
