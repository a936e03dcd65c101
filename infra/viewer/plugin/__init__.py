"""The FiftyOne plugin. The App finds it by the fiftyone.yml beside this file, and calls `register`."""

from functools import partial
from typing import Any

import fiftyone.operators as foo
from fiftyone.operators import types

from camoflow.components.datasets.reviews import REJECT, RIGHT, WRONG
from camoflow.infra.viewer import fields
from camoflow.infra.viewer.check_button import CheckButton
from camoflow.infra.viewer.colours import key_of
from camoflow.infra.viewer.verdicts import UNDO, Selection, give_verdict

_DESCRIPTIONS = {
    RIGHT: "Mark the selected boxes as the object that is looked for",
    WRONG: "Mark the selected boxes as false alarms",
    REJECT: "Keep the selected photos out of later datasets and training",
    UNDO: "Take back right, wrong and reject on the selection",
}


class VerdictButton(foo.Operator):  # type: ignore[misc]
    """An operator has one place, so each verdict has a button above the grid and another in the open sample."""

    def __init__(self, verdict: str, in_sample: bool, **options: Any) -> None:
        super().__init__(**options)
        self.verdict = verdict
        self.in_sample = in_sample

    @property
    def config(self) -> Any:
        return foo.OperatorConfig(
            name=f"{self.verdict}_in_sample" if self.in_sample else self.verdict,
            label=self.verdict.title(),
            description=_DESCRIPTIONS[self.verdict],
            unlisted=self.in_sample,
        )

    def resolve_placement(self, ctx: Any) -> Any:
        if not _is_ours(ctx.dataset):
            return None
        if self.verdict in (RIGHT, WRONG) and not ctx.dataset.has_field(fields.DRAWN):
            return None
        place = types.Places.SAMPLES_VIEWER_ACTIONS if self.in_sample else types.Places.SAMPLES_GRID_SECONDARY_ACTIONS
        return types.Placement(place, types.Button(label=self.config.label, prompt=False))

    def execute(self, ctx: Any) -> None:
        if not _is_ours(ctx.dataset):
            ctx.ops.notify("This dataset was not loaded by camoflow.", variant="warning")
            return
        selection = Selection(
            ids=[ctx.current_sample] if self.in_sample else ctx.selected,
            label_ids=[label["label_id"] for label in ctx.selected_labels],
            shown_fields=ctx.active_fields,
        )
        outcome = give_verdict(ctx.view, selection, self.verdict)
        ctx.ops.notify(outcome.message, variant="success" if outcome.changed else "warning")
        if not outcome.changed:
            return
        ctx.ops.clear_selected_labels()
        if self.in_sample:
            ctx.ops.close_sample()  # the App cannot draw an open sample again, so the grid shows the verdict
        else:
            ctx.ops.clear_selected_samples()
        ctx.ops.reload_dataset()  # `reload_samples` would leave the tiles as they are


class KeyButton(foo.Operator):  # type: ignore[misc]
    @property
    def config(self) -> Any:
        return foo.OperatorConfig(name="key", label="Key", description="What the colours mean")

    def resolve_placement(self, ctx: Any) -> Any:
        if not _is_ours(ctx.dataset):
            return None
        return types.Placement(types.Places.SAMPLES_GRID_SECONDARY_ACTIONS, types.Button(label="Key", prompt=False))

    def execute(self, ctx: Any) -> None:
        lines = types.Object()
        for position, line in enumerate(key_of(ctx.dataset)):
            swatch = {"borderLeft": f"28px solid {line.colour}", "paddingLeft": "12px"}
            view = types.Header(label=line.meaning, componentsProps={"container": {"sx": swatch}})
            lines.view(f"line_{position}", view)
        ctx.ops.show_output(types.Property(lines, view=types.View(label="Key")).to_json(), {})


class ShowTags(foo.Operator):  # type: ignore[misc]
    """The App starts with tags hidden, whatever a dataset's settings say. That would hide every verdict."""

    @property
    def config(self) -> Any:
        return foo.OperatorConfig(name="show_tags", unlisted=True, on_dataset_open=True)

    def execute(self, ctx: Any) -> None:
        if _is_ours(ctx.dataset):
            ctx.ops.set_active_fields(list(dict.fromkeys([*fields.TAG_PATHS, *ctx.active_fields])))


def register(plugin: Any) -> None:
    for in_sample in (False, True):
        for verdict in _DESCRIPTIONS:
            plugin.register(partial(VerdictButton, verdict, in_sample))
    plugin.register(KeyButton)
    plugin.register(ShowTags)
    plugin.register(CheckButton)


def _is_ours(view: Any) -> bool:
    return view is not None and fields.OUR_DATASET in view.tags
