"""What every kind of result can do."""

import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any

from regjax.errors import InputError, unknown
from regjax.report.layout import Block, as_html, as_page, as_text
from regjax.results import files

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from regjax.report.figures.style import Drawings


class Result(ABC):
    file: str  # the name of its JSON file
    title: str
    record: dict[str, Any]  # what that file holds
    folder: Path | None = None  # where it was saved or loaded from

    @abstractmethod
    def _blocks(self, full: bool) -> list[Block]: ...

    @abstractmethod
    def _drawings(self) -> "Drawings": ...

    @abstractmethod
    def _write_tables(self, folder: Path, plots: bool) -> None: ...

    def __repr__(self) -> str:
        return as_text(self._blocks(False))

    def _repr_html_(self) -> str:
        return as_html(self._blocks(False))

    @property
    def figures(self) -> list[str]:
        """The names that `plot` takes."""
        return list(self._drawings())

    def plot(self, name: str | None = None) -> "Figure":
        """A matplotlib figure: the main one, or one named in `figures`."""
        from regjax.report.figures.style import styled

        drawings = self._drawings()
        if not drawings:
            raise InputError("This result has no figures.")
        if name is not None and name not in drawings:
            raise unknown("figure", name, drawings)
        return styled(drawings[name or next(iter(drawings))])

    def save(self, path: str | os.PathLike[str] | None = None, plots: bool = True) -> Path:
        """Write the result to a folder that holds no other: a new one under outputs/ by default."""
        with files.saving(None if path is None else os.fspath(path)) as folder:
            return self.write(folder, plots)

    def write(self, folder: Path, plots: bool) -> Path:
        """Write into a folder that is already this result's own. The numbers go first, the figures last."""
        files.write_config(folder, self.record["settings"])
        files.write_record(folder / self.file, self.record)
        self._write_tables(folder, plots)
        images = {}
        if plots:
            from regjax.report.figures.style import png, styled

            for name, draw in self._drawings().items():
                images[name] = png(styled(draw))
                files.write(folder / f"{name}.png", images[name])
        page = as_page(
            self.title, self._blocks(True), images, self.record["command"], self.record["versions"]
        )
        files.write(folder / "report.html", page)
        self.folder = folder
        return folder


def frame(rows: Any) -> Any:
    import pandas as pd

    return pd.DataFrame(rows)
