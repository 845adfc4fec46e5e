"""The result of `regjax.check_gradient`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from regjax.records.gradient import GradientRecord
from regjax.report.gradient_text import gradient_blocks, gradient_columns
from regjax.report.layout import as_html, as_text
from regjax.results.base import frame

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class CheckedGradient:
    """True if every term is right. Printed, it says what is wrong with the others."""

    typed: GradientRecord

    @property
    def wrong(self) -> list[str]:
        """The names of the wrong terms."""
        return [finding.term for finding in self.typed.wrong]

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each term, with both gradients at one point and the factor between them."""
        return frame(gradient_columns(self.typed))

    def __bool__(self) -> bool:
        return not self.wrong

    def __repr__(self) -> str:
        return as_text(gradient_blocks(self.typed))

    def _repr_html_(self) -> str:
        return as_html(gradient_blocks(self.typed))
