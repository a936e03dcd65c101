"""A dataset as a Parquet manifest, and the version that its content gives it."""

import io

from pydantic import TypeAdapter

from camoflow.components.datasets.sample import Dataset, Numbering, Sample
from camoflow.components.errors import CamoflowError
from camoflow.components.support.hashing import content_hash

FORMAT = 1
ROLES = ("samples", "rejected", "examples", "look_alikes", "scenes")
_SAMPLES = TypeAdapter(tuple[Sample, ...])
_DATASET = TypeAdapter(Dataset)
_NUMBERING = TypeAdapter(Numbering)


def version_of(dataset: Dataset) -> str:
    # Defaults are left out so that a field added later changes no version.
    return content_hash(_DATASET.dump_json(dataset, exclude={"numbering"}, exclude_defaults=True))[:16]


def to_parquet(dataset: Dataset) -> bytes:
    import pyarrow as pa
    from pyarrow import parquet

    rows = [
        {**row, "role": role} for role in ROLES for row in _SAMPLES.dump_python(getattr(dataset, role), mode="json")
    ]
    table = pa.Table.from_pylist(rows)
    numbering = _NUMBERING.dump_json(dataset.numbering)
    metadata = {"camoflow.format": str(FORMAT), "camoflow.kind": dataset.kind, "camoflow.numbering": numbering}
    table = table.replace_schema_metadata(metadata)
    parquet.write_table(table, file := io.BytesIO(), compression="zstd")
    return file.getvalue()


def from_parquet(data: bytes) -> Dataset:
    from pyarrow import parquet

    # Arrow's threads can let go of a Python file after Python has ended, which aborts a short command.
    table = parquet.ParquetFile(io.BytesIO(data), pre_buffer=False).read(use_threads=False)
    require_known_format(int(table.schema.metadata[b"camoflow.format"]))
    rows = table.to_pylist()
    parts = {role: _SAMPLES.validate_python([row for row in rows if row["role"] == role]) for role in ROLES}
    numbering = _NUMBERING.validate_json(table.schema.metadata.get(b"camoflow.numbering", b"{}"))
    return Dataset(table.schema.metadata[b"camoflow.kind"].decode(), numbering=numbering, **parts)


def require_known_format(number: int) -> None:
    if number > FORMAT:
        raise CamoflowError(f"This dataset has format {number}, from a newer camoflow. Upgrade to read it.")
