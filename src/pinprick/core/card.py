"""The model card: everything about a model but its weights."""

from collections.abc import Mapping
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, PositiveInt, ValidationError

from pinprick.core.errors import PinprickError

FORMAT_VERSION = 1

Job = Literal["spots", "objects", "tracks"]
Options = dict[str, JsonValue]


class Record(BaseModel):
    """Base of what is stored as JSON: immutable, and strict about unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def checked(cls, fields: Mapping[str, object]) -> Self:
        """From a user's settings."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            known = f"; the settings are {', '.join(cls.model_fields)}" * (not fields.keys() <= cls.model_fields.keys())
            raise PinprickError(f"bad setting {first_fault(error)}{known}") from None


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    return f"{'.'.join(map(str, fault['loc'])) or 'content'}: {fault['msg']}"


class DataCredit(Record):
    name: str
    terms: str = "not stated"


class Training(Record):
    data: list[DataCredit]
    command: str
    steps: int
    seed: int
    started_from: str | None = None


class Score(Record):
    dataset: str
    split: str
    metrics: dict[str, float]


class Curves(Record):
    """A training run's course, by step."""

    losses: list[tuple[int, float]] = []
    validations: list[tuple[int, dict[str, float]]] = []


class Card(Record):
    format_version: int = FORMAT_VERSION
    name: str
    description: str = ""
    job: Job
    architecture: str
    options: Options = {}
    """Keyword arguments of the network, or of the training-free method."""
    learned: bool = True
    """False for a training-free method, whose folder holds only the card."""
    parameters: int | None = None
    bands: list[str] = ["grey"]
    normalisation: str
    classes: list[str] = ["target"]
    object_sizes: tuple[float, float] | None = None
    """The range of the training objects' longer side, in pixels."""
    resolution: float | None = Field(None, gt=0)
    """Metres a pixel at which objects have those sizes."""
    multiple: int = Field(1, ge=1, le=1024)
    """The graph's input height and width are multiples of this."""
    context: int = Field(0, ge=0, le=4096)
    """Pixels around a tile that are needed for its result not to depend on the tiling."""
    strides: list[PositiveInt] = []
    """For objects: the stride of each grid of cells in the graph's output."""
    overlap: float = Field(0.5, ge=0, le=1)
    """For objects: the IoU above which the weaker of two boxes is dropped."""
    needs_float32: bool = False
    """The graph is never run in bf16."""
    threshold: float = Field(0.5, ge=0, le=1)
    training: Training | None = None
    scores: list[Score] = []
