"""What results share: they convert to pandas, and draw themselves in a notebook."""

from abc import ABC, abstractmethod
from typing import Any

from pinprick.core.arrays import Array
from pinprick.core.errors import require


class Tabular(ABC):
    @abstractmethod
    def table(self) -> dict[str, Array]: ...

    @abstractmethod
    def picture(self) -> Array:
        """The result drawn over its image, as 8-bit RGB."""

    def to_pandas(self) -> Any:
        require("pandas")
        import pandas

        return pandas.DataFrame(self.table())

    def _repr_png_(self) -> bytes:
        from pinprick.core.drawing import png_bytes

        return png_bytes(self.picture())
