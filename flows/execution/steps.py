"""How a chain runs each of its steps. Nothing here needs Prefect."""

import logging
from collections.abc import Callable
from typing import ParamSpec, Protocol, TypeVar

log = logging.getLogger(__name__)

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class StepRunner(Protocol):
    def __call__(
        self, title: str, function: Callable[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result: ...


def run_directly(
    title: str, function: Callable[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    log.info("%s", title)
    return function(*args, **kwargs)
