"""The base class of all results, which prints, plots and saves them."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from regjax.config.options import checked
from regjax.config.settings import Source, source
from regjax.errors import InputError, unknown
from regjax.records.fit import FitRecord
from regjax.records.groups import GroupsRecord
from regjax.records.studies import RankingRecord, SuiteRecord, SummaryRecord, SweepRecord
from regjax.report.layout import Block, as_html, as_page, as_text
from regjax.results import files
from regjax.results.formats.json_file import Json, write_record
from regjax.results.formats.migrations import FORMAT

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from regjax.report.figures.style import Drawings

Plots = bool | str  # whether to write PNG files; "svg" or "pdf" writes those beside them


class Result(ABC):
    """A result as users see it. Each kind supplies its own JSON, text, figures and tables."""

    file: str  # the name of its JSON file
    title: str
    typed: FitRecord | SweepRecord | RankingRecord | SuiteRecord | SummaryRecord | GroupsRecord
    folder: Path | None = None  # where it was saved or loaded from
    is_loaded = False

    @cached_property
    def record(self) -> Json:
        """What its JSON file holds. A loaded result also has the file's `format`."""
        record = self._to_json()
        return {"format": FORMAT, **record} if self.is_loaded else record

    @property
    def is_trusted(self) -> bool:
        """False if a check failed in any run, or if a single run diverged."""
        return True

    @property
    def _reading(self) -> Source:
        """The settings by which new rows are read, so that their dates mean what the old did."""
        return source({"data.dayfirst": self.typed.settings["data.dayfirst"]})

    @abstractmethod
    def _to_json(self) -> Json:
        """Return what the JSON file holds, apart from its format and its checksum."""

    @abstractmethod
    def _blocks(self, full: bool) -> list[Block]:
        """Return the report's text and tables: `full` for the page, and shorter for the screen."""

    @abstractmethod
    def _drawings(self) -> "Drawings":
        """Return the function that draws each figure, by name. The first is the main one."""

    @abstractmethod
    def _write_tables(self, folder: Path, plots: Plots) -> None:
        """Write the files that only this kind of result has, such as its CSV tables."""

    def _appendix(self, full: bool) -> list[Block]:
        """Return what the page shows after its figures."""
        return []

    def __repr__(self) -> str:
        return as_text(self._blocks(full=False) + self._appendix(full=False))

    def _repr_html_(self) -> str:
        return as_html(self._blocks(full=False) + self._appendix(full=False))

    @property
    def figures(self) -> list[str]:
        """The names that `plot` takes."""
        return list(self._drawings())

    def plot(self, name: str | None = None, ax: "Axes | None" = None) -> "Figure":
        """Draw a matplotlib figure: the main one, or one named in `figures`.

        A figure of one panel can be drawn in your own `ax`, whose figure is then returned.
        """
        from regjax.report.figures.style import styled

        drawings = self._drawings()
        if not drawings:
            raise InputError("This result has no figures.")
        if name is not None and name not in drawings:
            raise unknown("figure", name, drawings)
        return styled(drawings[name or next(iter(drawings))], ax)

    def save(self, path: str | os.PathLike[str] | None = None, plots: Plots = True) -> Path:
        """Write the result to a folder that holds no other: a new one under outputs/ by default."""
        if isinstance(plots, str):
            plots = checked("plots", plots)
        with files.saving(None if path is None else os.fspath(path)) as folder:
            return self.write(folder, plots)

    def write(self, folder: Path, plots: Plots) -> Path:
        """Write into a folder that is already claimed: the numbers first, the figures last."""
        files.write_config(folder, self.record["settings"], self.typed.command)
        write_record(folder / self.file, self.record)
        self._write_tables(folder, plots)
        images = {}
        for file, image in chain(self._animations(), self._pictures(plots) if plots else ()):
            files.write(folder / file, image)
            if not file.endswith(files.VECTOR_SUFFIXES):
                images[file] = image
        blocks, appendix, record = self._blocks(full=True), self._appendix(full=True), self.typed
        page = as_page(self.title, blocks, images, appendix, record.command, record.versions)
        files.write(folder / "report.html", page)
        self.folder = folder
        return folder

    def _animations(self) -> Iterator[tuple[str, bytes]]:
        """Yield the file name and the content of each GIF that the settings ask for."""
        yield from ()

    def _pictures(self, plots: Plots) -> Iterator[tuple[str, bytes]]:
        """Yield the file name and the content of each figure, in each format that was asked for."""
        from regjax.report.figures.style import image, styled

        kinds = ["png", plots] if isinstance(plots, str) else ["png"]
        for name, draw in self._drawings().items():
            figure = styled(draw)
            for kind in kinds:
                yield f"{name}.{kind}", image(figure, kind)


def frame(table: object) -> "pd.DataFrame":
    """Make a DataFrame. pandas is slow to import, so that waits until a table is asked for."""
    import pandas as pd

    return pd.DataFrame(table)
