"""What a command or a call asks for, and where its result goes."""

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
    options: dict[str, Any] = field(default_factory=dict)  # by their full keys, as they were given
    table: Table | None = None  # data that came from Python
    command: str = ""  # what repeats it
    save: bool = False  # whether to save even without `out`
    show: Callable[[object], None] = _show_nothing  # hears the result before any file is written

    def output(self, key: str) -> Any:
        return checked(key, self.options.get(key, usual(key)))

    def outputs(self) -> dict[str, Any]:
        return {key: plain(self.output(key)) for key in OUTPUT_KEYS}

    @property
    def run_options(self) -> dict[str, Any]:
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
        self.show(result)
        if self.saves:
            result.save(self.output("out"), self.output("plots"))
        return result
