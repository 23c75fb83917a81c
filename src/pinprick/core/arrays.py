"""Names for the kinds of array that pass between modules."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[Any]
"""Nearly always float32. OpenCV's annotations lose the number type, so it is not checked."""
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

Engine = Callable[[Floats], Floats]
"""A network's `forward` on float32 arrays: a batch in, one array out. Safe to call from several threads."""
