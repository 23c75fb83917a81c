"""A bank of templates on disk: square grey pictures, one below the other in a PNG."""

from pathlib import Path

import numpy as np

from pinprick.core.arrays import Floats
from pinprick.core.errors import file_error
from pinprick.io.images import read_image

BANK_FILE = "templates.png"
BUILT_IN = Path(__file__).with_name(BANK_FILE)
"""What `simulate templates` writes by default, kept so that training needs no renderer."""


def read_bank(path: Path = BUILT_IN) -> Floats:
    path = path / BANK_FILE if path.is_dir() else path
    column = read_image(path).grey()
    height, side = column.shape
    if height % side:
        raise file_error(path, "not a bank: square templates, one below the other")
    return (column.reshape(-1, side, side) / 255).astype(np.float32)
