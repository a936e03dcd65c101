"""How a step becomes a function of the `camoflow` package."""

import inspect
from collections.abc import Callable
from functools import wraps

from camoflow.infra.workspace import Step, Workspace


def in_current_workspace[**Arguments, Result](step: Step[Arguments, Result]) -> Callable[Arguments, Result]:
    """`step` without its first argument: each call looks the workspace up, and passes it on."""

    @wraps(step)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return step(Workspace.current(), *args, **kwargs)

    signature = inspect.signature(step)
    _, *public_parameters = signature.parameters.values()
    call.__signature__ = signature.replace(parameters=public_parameters)  # type: ignore[attr-defined]
    # So that pickle finds it, as it must for a pool of processes.
    call.__module__ = "camoflow"
    return call
