"""The button in an open sample with which people enter its true numbers. The plugin registers it."""

from typing import Any

import fiftyone.operators as foo
from fiftyone.operators import types

from camoflow.components.errors import CamoflowError
from camoflow.infra.viewer.checks import checks_in, enter_true_numbers

_LABEL = "Enter true numbers"


class CheckButton(foo.Operator):  # type: ignore[misc]
    @property
    def config(self) -> Any:
        return foo.OperatorConfig(name="check", label=_LABEL, unlisted=True)

    def resolve_placement(self, ctx: Any) -> Any:
        if not checks_in(ctx.dataset):
            return None
        return types.Placement(types.Places.SAMPLES_VIEWER_ACTIONS, types.Button(label=_LABEL, prompt=True))

    def resolve_input(self, ctx: Any) -> Any:
        about = checks_in(ctx.dataset) or {}
        form = types.Object()
        form.view("instructions", types.Notice(label=about["instructions"]))
        # The boxes start empty, so that the detector's number is never accepted without a look.
        for position, kind in enumerate(about["kinds"]):
            form.int(f"kind_{position}", label=kind, required=True, min=0)
        return types.Property(form, view=types.View(label=_LABEL))

    def execute(self, ctx: Any) -> None:
        kinds = (checks_in(ctx.dataset) or {})["kinds"]
        numbers = [int(ctx.params[f"kind_{position}"]) for position in range(len(kinds))]
        try:
            enter_true_numbers(ctx.dataset, ctx.current_sample, numbers)
        except (CamoflowError, OSError) as error:
            ctx.ops.notify(f"Nothing was saved. {error}", variant="error")
            return
        ctx.ops.notify("Saved in checks.csv.", variant="success")
        ctx.ops.close_sample()  # the App cannot draw an open sample again, so the grid shows the answer
        ctx.ops.reload_dataset()
