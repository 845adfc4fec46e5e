"""Files, frames and arrays -> named float64 columns.

load        a file (read by `files`), a join of files, or a Python object -> `Table`
cells       a table's `Column` -> `Values`, with `kinds`, `numbers`, `numerals` and `dates`
variables   `Values` -> model inputs, in the same way for training and for prediction
dataset     the chosen columns and their complete rows -> `Dataset`
split       which of its rows train
"""
