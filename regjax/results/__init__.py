"""What the API returns. A result is a typed record, with ways to show, draw and save it."""

from regjax.results.fit import Fit, TrainingRows
from regjax.results.groups import Groups
from regjax.results.studies import Ranking, Suite, Sweep
from regjax.results.summary import Summary

__all__ = ["Fit", "Groups", "Ranking", "Suite", "Summary", "Sweep", "TrainingRows"]
