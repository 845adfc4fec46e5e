"""The steps from a request's options to its finished runs.

`runs` resolves the options into each run's `Settings`. `plan` groups the runs into batches,
`shared` holds the work that batches have in common, and `batch` trains and judges one of them.
`execute` runs a plan, with `threads` and `resume`, and `fit_result` makes the result. The modules
named `group_*` do the same for groups.
"""
