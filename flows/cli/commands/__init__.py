"""The commands, by their heading in --help."""

from camoflow.flows.cli.app import app
from camoflow.flows.cli.commands import data, jobs, models, upkeep

for _group in (jobs, data, models, upkeep):
    app.add_typer(_group.commands)

__all__ = ["app"]
