"""The workspace's own MLflow database: made whole or not at all, and kept pointing at the workspace when that moves."""

import sqlite3
from contextlib import closing
from pathlib import Path

from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from camoflow.components.support.files import scratch_beside
from camoflow.infra.services.mlflow_server import sqlite_uri

# MLflow stores where artifacts are as absolute paths, and has no API for changing them.
_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def is_complete(database: Path) -> bool:
    """MLflow adds its default experiment last, so a database without any was interrupted and holds nothing."""
    if not database.exists():
        return False
    with closing(sqlite3.connect(database, timeout=60)) as connection:
        has_table = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'experiments'").fetchone()
        return bool(has_table and connection.execute("SELECT 1 FROM experiments").fetchone())


def create(database: Path) -> None:
    with scratch_beside(database) as scratch:
        SqlAlchemyStore(sqlite_uri(scratch), default_artifact_root=str(database.parent)).engine.dispose()
        scratch.replace(database)


def follow_move(database: Path, experiments: list[str]) -> None:
    """Point the artifacts of these experiments, which lie beside the database, at where that is now."""
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        for name, location in connection.execute("SELECT name, artifact_location FROM experiments").fetchall():
            old_folder = Path(location).parent
            lay_beside_it = name in experiments and "://" not in location and location.endswith(name)
            if lay_beside_it and old_folder != database.parent:
                _replace_prefix(connection, f"{old_folder}/", f"{database.parent}/")
                return


def _replace_prefix(connection: sqlite3.Connection, old: str, new: str) -> None:
    for table, column in _PATH_COLUMNS:
        connection.execute(
            f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
            f"WHERE substr({column}, 1, length(:old)) = :old",
            {"old": old, "new": new},
        )
