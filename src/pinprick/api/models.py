"""Finding and loading models."""

from importlib import import_module

from pinprick.core.arrays import Engine
from pinprick.core.card import Card
from pinprick.io.files import AnyPath
from pinprick.io.model_folder import ZOO, find_model, read_card, shipped_names
from pinprick.runtime.engines import open_engine
from pinprick.runtime.model import Model


def load(
    model: AnyPath = "infrared", *, device: str = "cpu", precision: str = "auto", threads: int | None = None
) -> Model:
    """A shipped model by its name, or a model folder.

    `device` is "cpu" or a PyTorch device such as "cuda". `precision` "auto" is bf16 on CPUs that have it.
    """
    folder = find_model(model)
    card = read_card(folder)
    engine = open_engine(folder, card, device, precision, threads) if card.learned else None
    return build_model(card, engine)


def build_model(card: Card, engine: Engine | None) -> Model:
    built: Model = import_module(f"pinprick.{card.job}.model").build(card, engine)
    return built


def models() -> list[Card]:
    """The cards of the shipped models."""
    return [read_card(ZOO / name) for name in shipped_names()]
