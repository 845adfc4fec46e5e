"""The work behind each command and call, from options to a result. Start at `fit.py`."""
