"""Declares every option, and turns what the user gives into validated settings.

kinds      the kinds of value that an option can take
options    the table of all options
groups     the members of Hydra's config groups, such as model=poly, and how each is built
settings   validates the options of one run
grid       expands swept options into many runs
compose    composes a config with Hydra
own_files  reads a config file of the user's own
"""
