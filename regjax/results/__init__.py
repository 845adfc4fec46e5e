"""What the API returns. A result is plain data, with ways to show, draw and save it."""

from regjax.results.fit import Fit
from regjax.results.studies import Ranking, Sweep
from regjax.results.summary import Summary

__all__ = ["Fit", "Ranking", "Summary", "Sweep"]
