"""Enforcing a contract: it either returns the expectations that were met, or stops the work."""

from collections.abc import Mapping, Sequence
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations.data_context.types.base import ProgressBarsConfig

from camoflow.components.datasets.blobs import Blobs
from camoflow.components.datasets.sample import Dataset, Finding, Sample
from camoflow.components.datasets.splits import validation_flags
from camoflow.components.errors import CamoflowError
from camoflow.data_contracts.facts import (
    PLAUSIBILITY_FACTS,
    Facts,
    generated_facts,
    ingested_facts,
    plausibility_facts,
    pseudo_facts,
)
from camoflow.data_contracts.suites import (
    Suite,
    box_suite,
    generated_suite,
    ingested_suite,
    plausible_suite,
    pseudo_suite,
)

_NAMES_SHOWN = 10
_RESULT_FORMAT = {
    "result_format": "COMPLETE",
    "unexpected_index_column_names": ["sample"],
    "return_unexpected_index_query": False,
}


class ContractError(CamoflowError):
    def __init__(self, message: str, findings: Sequence[Finding] = ()) -> None:
        super().__init__(message)
        self.findings = tuple(findings)


def check_ingested(
    dataset: Dataset, blobs: Blobs, decoded: bool = False, doubts: Mapping[str, set[str]] | None = None
) -> tuple[str, ...]:
    """Check data that came from outside.

    Args:
        dataset: The samples that were kept.
        blobs: Where their files are.
        decoded: Whether those files have just been decoded whole, so that only their headers need reading.
        doubts: What looked implausible as each sample was read. Without them, plausibility is not checked.

    Returns:
        The expectations that were met.

    Raises:
        ContractError: If any was not.
    """
    suite = box_suite() if dataset.kind == "boxes" else ingested_suite()
    facts = ingested_facts(dataset, _held_out(dataset), blobs, decoded)
    if doubts is None:
        return enforce(suite, facts)
    for row, sample in zip(facts, dataset.samples, strict=True):
        row |= plausibility_facts(sample, doubts.get(sample.name, set()))
    return enforce(suite + plausible_suite(dataset.kind), facts)


def check_pseudo(dataset: Dataset, blobs: Blobs) -> tuple[str, ...]:
    """Check pseudo data, like `check_ingested`."""
    return enforce(pseudo_suite(), pseudo_facts(dataset, _held_out(dataset), blobs))


def check_generated(dataset: Dataset, source: Dataset, blobs: Blobs, min_acceptance: float) -> tuple[str, ...]:
    """Check CamDiff data against the `source` that it was made from, like `check_ingested`."""
    return enforce(generated_suite(min_acceptance), generated_facts(dataset, source, _held_out(dataset), blobs))


def enforce(suite: Suite, facts: list[Facts]) -> tuple[str, ...]:
    """Validate one row of facts a sample. Gives the expectations' descriptions, or raises `ContractError`."""
    table = pd.DataFrame(facts).assign(sample=[row["name"] for row in facts])
    broken: dict[str, list[str]] = {}
    is_only_implausible = True
    for result in _validate(suite, table):
        if not result.success:
            expectation = result.expectation_config
            broken.setdefault(expectation.description, []).extend(_culprits(result, table))
            is_only_implausible &= expectation.kwargs.get("column") in PLAUSIBILITY_FACTS
    if not broken:
        return tuple(dict.fromkeys(expectation.description for expectation in suite))

    lines = ["The data broke its contract, so nothing was published."]
    lines += [f"- Expected: {rule}. {_name_some(names)}" for rule, names in broken.items()]
    if is_only_implausible:
        lines.append("Correct the files. If they are right as they are, give `camoflow ingest` the option --trust.")
    findings = [Finding(name, "fatal", "contract", rule) for rule, names in broken.items() for name in names]
    raise ContractError("\n".join(lines), findings)


def _validate(suite: Suite, table: pd.DataFrame) -> Any:
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("camoflow").add_dataframe_asset("facts")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": table})
    return batch.validate(gx.ExpectationSuite("contract", suite), result_format=_RESULT_FORMAT).results


def _held_out(dataset: Dataset) -> list[Sample]:
    samples = dataset.for_training().samples
    return [sample for sample, held_out in zip(samples, validation_flags(samples), strict=True) if held_out]


def _culprits(result: Any, table: pd.DataFrame) -> list[str]:
    column = result.expectation_config.kwargs.get("column")
    if result.expectation_config.type == "expect_column_mean_to_be_between" and column in table:
        return list(table["sample"][table[column] != 1])
    return [str(row["sample"]) for row in result.result.get("unexpected_index_list", [])]


def _name_some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return f"Not so for {', '.join(names[:_NAMES_SHOWN])}{more}." if names else ""
