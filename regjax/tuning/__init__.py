"""Tunes and ranks optimizers, and picks the best run of a sweep.

`rules.py` reads a comparison's options, and `comparison.py` carries it out on one problem. Each
optimizer is tuned in the rounds of `rounds.py`: `candidates.py` proposes trials, which are settings
to try, and `race.py` trains them from the starts of `starts.py`. `ranking.py` then orders the
optimizers. `best_run.py` serves sweeps, and stands apart from the rest.
"""
