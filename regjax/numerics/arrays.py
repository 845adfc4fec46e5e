"""Names array types by their shapes. All hold float64 unless they say otherwise."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]

PerRow = Annotated[Floats, "rows"]
Inputs = Annotated[Floats, "rows columns"]
Features = Annotated[Floats, "terms rows"]  # each feature is contiguous
Jacobian = Annotated[Floats, "rows parameters"]

Params = Annotated[Floats, "parameters"]
Square = Annotated[Floats, "parameters parameters"]

# A lane is one run from one start on one set of rows. The lanes of a batch train side by side.
PerLane = Annotated[Floats, "lanes"]
LaneParams = Annotated[Floats, "lanes parameters"]

PerStep = Annotated[Floats, "steps"]
Path = Annotated[Floats, "steps parameters"]

# Each group has its own rows. In a stack of groups, they are padded to one length.
PerGroup = Annotated[Floats, "groups"]
GroupRows = Annotated[Floats, "groups rows"]
GroupParams = Annotated[Floats, "groups parameters"]
GroupFeatures = Annotated[Floats, "groups terms rows"]
GroupSquares = Annotated[Floats, "groups parameters parameters"]
