"""The command line, which turns arguments into requests and errors into exit codes.

A command goes from `main` to `dispatch`, which has `invocation` read the arguments and then starts
Hydra. Hydra calls `task` for a run, or `sweeper` for a grid. pyproject.toml lists which module may
import which.
"""
