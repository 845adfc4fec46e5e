"""Turns files, frames and arrays into named float64 columns, in these steps.

load        makes a `Table` from a file (see `files`), a join of files, or a Python object
cells       parses a `Column` into `Values`, using `kinds`, `numbers`, `numerals` and `dates`
variables   encodes `Values` as model inputs, in the same way for training and for prediction
selection   chooses which columns are x and y
dataset     collects the chosen columns and their complete rows in a `Dataset`
split       divides its rows into training rows, test rows and folds
"""
