"""A dataset as a Parquet manifest, and the version that its content gives it."""

import io
from dataclasses import replace

from pydantic import TypeAdapter

from camoflow.components.datasets.sample import Dataset, Sample
from camoflow.components.errors import CamoflowError
from camoflow.components.hashing import content_hash

FORMAT = 1
_SAMPLES = TypeAdapter(tuple[Sample, ...])
_DATASET = TypeAdapter(Dataset)


def version_of(dataset: Dataset) -> str:
    # Defaults are left out so that a field added later changes no version.
    return content_hash(_DATASET.dump_json(dataset, exclude_defaults=True))[:16]


def to_parquet(dataset: Dataset) -> bytes:
    import pyarrow as pa
    from pyarrow import parquet

    rows = _SAMPLES.dump_python(dataset.samples + dataset.rejected, mode="json")
    table = pa.Table.from_pylist(rows).append_column(
        "rejected", pa.array([False] * len(dataset.samples) + [True] * len(dataset.rejected), pa.bool_())
    )
    header = _DATASET.dump_json(replace(dataset, samples=(), rejected=()))
    table = table.replace_schema_metadata({"camoflow.format": str(FORMAT), "camoflow.dataset": header})
    parquet.write_table(table, file := io.BytesIO(), compression="zstd")
    return file.getvalue()


def from_parquet(data: bytes) -> Dataset:
    from pyarrow import parquet

    table = parquet.ParquetFile(io.BytesIO(data)).read()
    require_known_format(int(table.schema.metadata[b"camoflow.format"]))
    samples = _SAMPLES.validate_python(table.to_pylist())
    kept = table["rejected"].to_pylist().count(False)
    header = _DATASET.validate_json(table.schema.metadata[b"camoflow.dataset"])
    return replace(header, samples=samples[:kept], rejected=samples[kept:])


def require_known_format(number: int) -> None:
    if number > FORMAT:
        raise CamoflowError(f"This dataset has format {number}, from a newer camoflow. Upgrade to read it.")
