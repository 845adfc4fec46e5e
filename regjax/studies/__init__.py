"""The work behind each command and API call: from flat options to a result."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from regjax.config.groups import defaults, plain
from regjax.config.options import checked
from regjax.data.table import Table
from regjax.results.files import check_out

OUTPUT_KEYS = ("out", "plots", "at", "diagnostics")


class Request(NamedTuple):
    options: dict[str, Any]  # by their full keys; only those that the user set
    table: Table | None = None  # data that came from Python
    command: str = ""  # what repeats it
    save: bool = False  # whether to save even without `out`
    show: Callable[[Any], None] = lambda result: (
        None
    )  # hears the result before any file or figure is made

    def output(self, key: str) -> Any:
        return checked(key, self.options.get(key, defaults("train")[key]))

    @property
    def run_options(self) -> dict[str, Any]:
        return {key: value for key, value in self.options.items() if key not in OUTPUT_KEYS}

    def outputs(self) -> Mapping[str, Any]:
        return {key: plain(self.output(key)) for key in OUTPUT_KEYS}

    def check(self) -> None:
        """Refuse bad output options before any work."""
        if self.outputs()["out"] or self.save:
            check_out(self.output("out"))

    def finish(self, result: Any) -> Any:
        self.show(result)
        if self.save or self.output("out"):
            result.save(self.output("out"), self.output("plots"))
        return result
