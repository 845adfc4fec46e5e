"""Defines the numerical tolerances that several packages share."""

import numpy as np

EPS = float(np.finfo(np.float64).eps)  # float64's machine epsilon, 2⁻⁵² or about 2.2e-16

# A value that is computed as a sum may be wrong by this share of the terms that it sums.
SUM_ROUNDING = 1e-13
# A share of a sum of squares that is under this is rounding: the sums carry errors near 1e-16,
# which an ill-conditioned design magnifies.
NEGLIGIBLE = 1e-10

# A column this close to the others' span (as in R's lm) leaves no digits to judge a run by.
DEPENDENT = 1e-7
# A parameter is named as part of a dependence if it makes up more than this share of it.
INVOLVED = 1e-3

# A score of this many times the first has blown up.
BLOWN_UP = 1e12
# A linear model under a squared loss trains on to this gap, where its fitted values are within
# 1e-13 of the exact ones, so that a small coefficient beside a huge one is right too.
SQUARED_GOAL = 1e-26
# A loss that falls by less than this share of itself has not fallen.
NO_FALL = 1e-14
