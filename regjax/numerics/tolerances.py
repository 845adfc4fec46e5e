"""Defines the numerical tolerances that several packages share."""

import numpy as np

EPS = float(np.finfo(np.float64).eps)  # float64's machine epsilon, 2⁻⁵² or about 2.2e-16
