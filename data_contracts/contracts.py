"""Enforcing a contract: it either returns the expectations that were met, or stops the work."""

from collections.abc import Sequence
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations.data_context.types.base import ProgressBarsConfig

from camoflow.components.datasets.blobs import Blobs
from camoflow.components.datasets.sample import Dataset, Finding, Sample
from camoflow.components.datasets.splits import validation_flags
from camoflow.components.errors import CamoflowError
from camoflow.data_contracts.facts import Facts, generated_facts, ingested_facts, pseudo_facts
from camoflow.data_contracts.suites import Suite, box_suite, generated_suite, ingested_suite, pseudo_suite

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


def check_ingested(dataset: Dataset, blobs: Blobs, decoded: bool = False) -> tuple[str, ...]:
    suite = box_suite() if dataset.kind == "boxes" else ingested_suite()
    return enforce(suite, ingested_facts(dataset, _held_out(dataset), blobs, decoded))


def check_pseudo(dataset: Dataset, blobs: Blobs) -> tuple[str, ...]:
    return enforce(pseudo_suite(), pseudo_facts(dataset, _held_out(dataset), blobs))


def check_generated(dataset: Dataset, source: Dataset, blobs: Blobs, min_acceptance: float) -> tuple[str, ...]:
    return enforce(generated_suite(min_acceptance), generated_facts(dataset, source, _held_out(dataset), blobs))


def enforce(suite: Suite, facts: list[Facts]) -> tuple[str, ...]:
    table = pd.DataFrame(facts).assign(sample=[row["name"] for row in facts])
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("camoflow").add_dataframe_asset("facts")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": table})
    results = batch.validate(gx.ExpectationSuite("contract", suite), result_format=_RESULT_FORMAT).results
    broken: dict[str, list[str]] = {}
    for result in results:
        if not result.success:
            broken.setdefault(result.expectation_config.description, []).extend(_culprits(result, table))
    if not broken:
        return tuple(dict.fromkeys(expectation.description for expectation in suite))
    lines = [f"- Expected: {rule}. {_name_some(names)}" for rule, names in broken.items()]
    findings = [Finding(name, "fatal", "contract", rule) for rule, names in broken.items() for name in names]
    raise ContractError("\n".join(["The data broke its contract, so nothing was published.", *lines]), findings)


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
