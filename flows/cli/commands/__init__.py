"""The commands, by their heading in --help."""

from camoflow.flows.cli.app import app
from camoflow.flows.cli.commands import counting, data, jobs, models, totals, upkeep

for _group in (jobs, data, models, counting, totals, upkeep):
    app.add_typer(_group.commands)

__all__ = ["app"]
