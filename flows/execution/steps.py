"""How a chain runs each of its steps. Nothing here needs Prefect."""

from collections.abc import Callable
from typing import Protocol


class StepRunner(Protocol):
    def __call__[**Arguments, Result](
        self, title: str, function: Callable[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result: ...


def run_directly[**Arguments, Result](
    title: str, function: Callable[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """Without a word, because `discover` announces its stages instead."""
    return function(*args, **kwargs)
