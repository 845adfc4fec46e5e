"""One short recipe for each command and Python call, from a `Request` to a result.

A recipe only names the steps in their order. The steps themselves are in `running` and `tuning`.
Start reading at `fit.py`.
"""
