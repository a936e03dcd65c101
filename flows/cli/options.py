"""Options that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from camoflow.components.errors import CamoflowError

_DATA_HELP = "A dataset's name, name@version, or a folder."
_EXAMPLES_HELP = "Transparent PNGs, crops or photos of the object, with a subfolder for each kind; or boxes."
_TAKE_SEVERAL = ("--data", "--model")
_OWN_OPTIONS = (
    "architecture", "corrected", "data", "device", "every", "examples", "generator", "leave_champion", "look_alikes",
    "model", "name", "objects", "out", "path", "preset", "processes", "purpose", "salient", "scenes", "seed",
    "sheet_only", "shots",
)  # fmt: skip


def dataset_names() -> list[str]:
    from camoflow.infra.workspace import Workspace

    return Workspace.current().store.names()


def model_names() -> list[str]:
    """From the store's record, because MLflow takes too long to load for a key press."""
    from camoflow.infra.workspace import Workspace

    return sorted({Path(hold.key).stem for hold in Workspace.current().store.storage.listing("holds")})


def any_names() -> list[str]:
    return sorted({*dataset_names(), *model_names()})


Data = Annotated[str, Argument(metavar="DATA", help=_DATA_HELP, autocompletion=dataset_names)]
SeveralData = Annotated[list[str], Option("--data", metavar="DATA...", help=_DATA_HELP, autocompletion=dataset_names)]
ModelName = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="A name, name@alias or name@version; a .camoflow file; or lost or tokencut.",
        autocompletion=model_names,
    ),
]
RegisteredName = Annotated[str, Argument(metavar="NAME", help="A registered model.", autocompletion=model_names)]
Yes = Annotated[bool, Option("--yes", help="Delete without asking.")]
Recipe = Annotated[str, Argument(metavar="RECIPE.yaml")]
Name = Annotated[str, Option(help="What to call the result.")]
Out = Annotated[str, Option(metavar="DIR", help="The folder to write to.")]
Salient = Annotated[str | None, Option(metavar="DATA", help="Photos of obvious objects, with masks.")]
Seed = Annotated[int, Option(min=0, max=2**63 - 1, help="Seeds every random choice.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:1.")]
Backbone = Annotated[str | None, Option(help="Pretrained weights: a hub id or a folder.")]
Label = Annotated[str | None, Option(help="Which class of boxes is meant.")]
Labels = Annotated[
    list[str] | None,
    Option("--label", help="What to call the object, or which class of boxes is meant. Repeat it for several kinds."),
]
Examples = Annotated[str, Option(metavar="DATA", help=_EXAMPLES_HELP)]
ExamplesOrDrawn = Annotated[
    str | None, Option(metavar="DATA", help=f"{_EXAMPLES_HELP} By default the boxes that you drew on the scenes.")
]
Scenes = Annotated[str, Option(metavar="DATA", help="Photos or videos of the site. Labels beside them are never read.")]
Shots = Annotated[
    int | None, Option(help="How many examples to draw of each kind; by default 10 boxes, or all pictures.")
]
LookAlikes = Annotated[str | None, Option("--not", metavar="DATA", help="Examples of what should not be found.")]
Every = Annotated[float | None, Option(metavar="SECONDS", help="The time between a video's frames; by default 1.")]
Preset = Annotated[str, Option(help="default, or paper for the paper's recipe.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any other setting; see docs/settings.md.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object, and all else on standard error.")]


def settings_from(pairs: Sequence[str] | None, **options: object) -> dict[str, Any]:
    """`--set` pairs, with the options that were given."""
    from camoflow.components.support.yaml_files import parse_yaml

    settings = {name: value for name, value in options.items() if value is not None}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not equals:
            raise CamoflowError(f"--set got '{pair}'; expected KEY=VALUE, such as epochs=20.")
        if name in _OWN_OPTIONS or (name in options and options[name] is not None):
            raise CamoflowError(f"'{name}' has an option of its own; see --help.")
        settings[name.strip().replace("-", "_")] = parse_yaml(value, f"--set {pair}")
    return settings


def spread_lists(arguments: Sequence[str]) -> list[str]:
    """Turn `--data a b` into `--data a --data b`, which is the only form that Typer reads."""
    spread: list[str] = []
    for argument in arguments:
        last_option = spread[-2] if len(spread) > 1 else None
        if last_option in _TAKE_SEVERAL and not argument.startswith("-"):
            spread.append(last_option)
        spread.append(argument)
    return spread
