"""A run's whole state in one safetensors file, replaced atomically."""

from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from pinprick.core.card import FORMAT_VERSION, Curves, Record
from pinprick.core.errors import PinprickError, file_error
from pinprick.io.files import parse_record, refuse_existing
from pinprick.io.model_folder import CARD_FILE, GRAPH_FILE, WEIGHTS_FILE
from pinprick.nn.network import Network
from pinprick.nn.weights import read_tensors, write_tensors
from pinprick.training.settings import Settings

CHECKPOINT_FILE = "checkpoint.safetensors"


class History(Record):
    """How far a run has come, and its curves."""

    format_version: int = FORMAT_VERSION
    settings: Settings
    step: int = 0
    seconds: float = 0
    curves: Curves = Curves()


def read_history(path: Path) -> History:
    try:
        with safe_open(path, "pt") as file:
            return parse_record((file.metadata() or {}).get("history", ""), History, path)
    except SafetensorError as error:
        raise file_error(path, f"damaged checkpoint ({error}); pass --overwrite to start again") from None


def resumed_or_new(settings: Settings, out: Path, overwrite: bool) -> Settings:
    """The settings to run under. Afterwards `out` has a checkpoint only if it is this run's."""
    checkpoint = out / CHECKPOINT_FILE
    try:
        if checkpoint.exists():
            stored = read_history(checkpoint).settings
            if not stored.resumes_as(settings):
                raise file_error(out, "holds a run with other settings; repeat its command, or pass --overwrite")
            return settings.model_copy(update={"recipe": stored.recipe, "options": stored.options})
    except PinprickError:
        if not overwrite:
            raise
        checkpoint.unlink()
    refuse_existing((out / name for name in (CARD_FILE, WEIGHTS_FILE, GRAPH_FILE, "report.html")), overwrite)
    return settings


@dataclass
class State:
    network: Network
    average: Network
    optimiser: torch.optim.Optimizer

    def save(self, path: Path, history: History) -> None:
        tensors = {"random": torch.get_rng_state()}
        for part, network in (("network", self.network), ("average", self.average)):
            tensors |= {f"{part}/{key}": value for key, value in network.state_dict().items()}
        for index, moments in self.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{index}/{key}": value for key, value in moments.items()}
        write_tensors(path, tensors, {"history": history.model_dump_json()})

    def restore(self, path: Path) -> None:
        tensors = read_tensors(path)

        def under(prefix: str) -> dict[str, Tensor]:
            return {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)}

        torch.set_rng_state(tensors["random"])
        self.network.load_state_dict(under("network/"))
        self.average.load_state_dict(under("average/"))
        parameters = [parameter for group in self.optimiser.param_groups for parameter in group["params"]]
        # Fused optimisers need each moment laid out in memory as its parameter is.
        moments = {
            index: {
                key: torch.empty_like(parameter).copy_(value) if value.shape == parameter.shape else value
                for key, value in saved.items()
            }
            for index, parameter in enumerate(parameters)
            if (saved := under(f"optimiser/{index}/"))
        }
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
