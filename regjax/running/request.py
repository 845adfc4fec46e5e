"""The input of every recipe in `studies`, whether it came from a command or a Python call."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from regjax.config.groups import plain
from regjax.config.options import OUTPUT_KEYS, checked
from regjax.config.settings import usual
from regjax.data.table import Table
from regjax.results.files import check_out

if TYPE_CHECKING:
    from regjax.results.base import Result

AnyResult = TypeVar("AnyResult", bound="Result")


def _show_nothing(result: object) -> None:
    pass


@dataclass(frozen=True)
class Request:
    """The options that were given, and where the result is to go."""

    options: dict[str, Any] = field(default_factory=dict)  # by their full keys, as they were given
    table: Table | None = None  # data that came from Python
    command: str = ""  # the command or the call that repeats it
    save: bool = False  # whether to save even without `out`
    show: Callable[[object], None] = _show_nothing  # is called before any file is written

    def output(self, key: str) -> Any:
        """Return the checked value of an output option, such as `out` or `at`, or its default."""
        return checked(key, self.options.get(key, usual(key)))

    def outputs(self) -> dict[str, Any]:
        """Return all the output options, checked, as values that JSON can hold."""
        return {key: plain(self.output(key)) for key in OUTPUT_KEYS}

    @property
    def run_options(self) -> dict[str, Any]:
        """The options that decide the runs, which are all but the output options."""
        return {key: value for key, value in self.options.items() if key not in OUTPUT_KEYS}

    @property
    def saves(self) -> bool:
        return self.save or bool(self.output("out"))

    def check(self) -> None:
        """Refuse bad output options before any work."""
        out = self.outputs()["out"]
        if self.saves:
            check_out(out)

    def finish(self, result: AnyResult) -> AnyResult:
        """Show the result, save it if that was asked for, and return it."""
        self.show(result)
        if self.saves:
            result.save(self.output("out"), self.output("plots"))
        return result
