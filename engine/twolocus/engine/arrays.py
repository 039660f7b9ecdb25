"""The array types that the engine speaks."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Words = NDArray[np.uint64]
Octets = NDArray[np.uint8]
Texts = NDArray[np.object_]
