"""A network's weights, as safetensors."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from pinprick.core.card import Card
from pinprick.core.errors import file_error
from pinprick.io.files import write_bytes
from pinprick.io.model_folder import WEIGHTS_FILE, model_file
from pinprick.nn.network import Network, build_network


def write_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    write_bytes(path, save({key: value.detach().cpu().contiguous() for key, value in tensors.items()}, metadata))


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except SafetensorError as error:
        raise file_error(path, f"damaged weights: {error}") from None


def load_network(folder: Path, card: Card) -> Network:
    network = build_network(card)
    path = model_file(folder, WEIGHTS_FILE)
    try:
        network.load_state_dict(read_tensors(path))
    except RuntimeError:
        raise file_error(path, f"these are not the weights of the {card.architecture} in the card") from None
    return network.eval()
