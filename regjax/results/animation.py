"""The result of `Fit.animate`: a GIF that plays in a notebook and can be saved."""

import os
from dataclasses import dataclass
from pathlib import Path

from regjax.report.layout import image_html
from regjax.results import files


@dataclass(frozen=True, repr=False)
class Animation:
    gif: bytes

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the GIF to this file."""
        file = Path(path).expanduser()
        files.write(file, self.gif)
        return file

    def __repr__(self) -> str:
        return f"<a GIF of {len(self.gif):,} bytes: save(path) writes it>"

    def _repr_html_(self) -> str:
        return image_html("descent.gif", self.gif)
