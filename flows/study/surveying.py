"""How a recipe can end: with a small detector, a count of the new footage, and the survey's page."""

from dataclasses import asdict, dataclass
from pathlib import Path

from camoflow.components.counting.cameras import read_cameras
from camoflow.components.counting.folder import Counted
from camoflow.components.counting.geometry import line_from, region_from
from camoflow.components.datasets.sample import some_of_each
from camoflow.components.imaging.video import check_every
from camoflow.components.reports.wording import count_of
from camoflow.flows.execution.prefect_tasks import step
from camoflow.flows.recipes.recipe import Counting
from camoflow.flows.steps.count import count
from camoflow.flows.steps.report import Reported, report
from camoflow.infra.workspace import Workspace

_FINDINGS_SHOWN = 5  # of each fault


@dataclass(frozen=True, kw_only=True)
class Surveyed:
    model: str
    counted: Counted
    reported: Reported

    @property
    def verdicts(self) -> list[str]:
        new = f"{count_of(self.counted.new_items, 'item')} in {count_of(self.counted.new_files, 'new file')}"
        total = f"{self.model} counted {new}, which makes {self.counted.items:,} in all, before any correction."
        findings = some_of_each(self.counted.findings, _FINDINGS_SHOWN)
        return [total, *(f"{finding.file}: {finding.detail}" for finding in findings)]


def check_counting(counting: Counting) -> None:
    """Refuse now what `count` would refuse only after a night's training."""
    check_every(counting.every)
    if counting.line is not None:
        line_from(counting.line)
    if counting.region is not None:
        region_from(counting.region)
    if counting.cameras:
        read_cameras(Path(counting.cameras))


def survey(workspace: Workspace, model: str, counting: Counting, device: str) -> Surveyed:
    """Count the footage that is new, and write the page again. Earlier footage stays as its detector counted it."""
    options = {name: value for name, value in asdict(counting).items() if name not in ("footage", "title")}
    counted = step("count", count, workspace, model, counting.footage, new_model=True, device=device, **options)
    reported = step("write the survey's page", report, counting.out, counting.title)
    return Surveyed(model=model, counted=counted, reported=reported)
