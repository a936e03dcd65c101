"""The command that counts items."""

from typing import Annotated

from typer import Argument, Option, Typer

import camoflow
from camoflow.flows.cli import options
from camoflow.flows.cli.app import report
from camoflow.flows.cli.summaries.counting import show_counted
from camoflow.flows.cli.thresholds import Thresholds, threshold_from

_Line = Annotated[
    str | None, Option(metavar="X1,Y1,X2,Y2", help="Count only what crosses this line, by direction. In pixels.")
]
_Region = Annotated[
    str | None,
    Option(metavar="LEFT,TOP,RIGHT,BOTTOM", help="Leave out what stays outside this. More points make an outline."),
]
_Every = Annotated[float | None, Option(metavar="SECONDS", help="The time between the frames used; by default 0.2.")]
_Cameras = Annotated[str | None, Option(metavar="TABLE.csv", help="The cameras' positions and clocks.")]
_Annotate = Annotated[bool, Option("--annotate", help="Also write each video and photo with its items drawn on it.")]
_NewModel = Annotated[
    bool, Option("--new-model", help="Count the new files in DIR with another detector than the earlier ones.")
]

commands = Typer()


@commands.command(rich_help_panel="Surveys")
def count(
    model: options.ModelName,
    path: Annotated[str, Argument(help="A video, a photo, or a folder of them.")],
    out: options.Out,
    line: _Line = None,
    region: _Region = None,
    threshold: Thresholds = None,
    every: _Every = None,
    cameras: _Cameras = None,
    annotate: _Annotate = False,
    new_model: _NewModel = False,
    device: options.Device = "auto",
    backbone: options.Backbone = None,
    pairs: options.Set = None,
    json: options.Json = False,
) -> None:
    """Count the items in videos and photos, each once. Run it again to add new footage."""
    settings = options.settings_from(
        pairs,
        line=line,
        region=region,
        threshold=threshold_from(threshold),
        every=every,
        cameras=cameras,
        annotate=annotate,
        new_model=new_model,
        backbone=backbone,
    )
    report(json, lambda: camoflow.count(model, path, out, device=device, **settings), show_counted)
