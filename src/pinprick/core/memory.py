"""Keeping freed memory at hand."""

import numpy as np


def keep_heap_warm() -> None:
    """Saves a page fault for every 4 kB of every temporary picture, which is a fifth of a training step.

    glibc hands large blocks back to the system as they are freed, but only those larger than the largest
    that it has seen freed, up to 32 MB. So it is shown one. Elsewhere this does nothing.
    """
    np.empty(31 << 20, np.uint8)
