"""A model is a folder. Shipped ones are inside the package."""

import hashlib
from pathlib import Path

from pinprick.core.card import Card
from pinprick.core.errors import PinprickError, file_error
from pinprick.io.files import AnyPath, natural_key, read_lines, read_record

CARD_FILE = "card.json"
WEIGHTS_FILE = "weights.safetensors"
GRAPH_FILE = "model.onnx"
CURVES_FILE = "curves.json"
SEEN_FILE = "seen.txt"
ZOO = Path(__file__).parent.parent / "zoo"


def shipped_names() -> list[str]:
    return sorted((card.parent.name for card in ZOO.glob(f"*/{CARD_FILE}")), key=natural_key)


def find_model(model: AnyPath) -> Path:
    """The folder of a shipped model's name, or of a path."""
    if isinstance(model, str) and model in shipped_names():
        if (Path(model) / CARD_FILE).is_file():
            raise PinprickError(f"{model}: both a shipped model and a folder here; write ./{model}, or rename it")
        return ZOO / model
    if (Path(model) / CARD_FILE).is_file():
        return Path(model)
    if Path(model).is_dir():
        raise file_error(model, f"not a model folder: it has no {CARD_FILE}")
    raise PinprickError(f"{model}: no such model; give a folder, or one of {', '.join(shipped_names())}")


def model_file(folder: Path, name: str) -> Path:
    """One of a model's files, which a stranger's folder must not be able to point elsewhere."""
    path = folder / name
    if not path.is_file():
        raise file_error(path, "missing from the model")
    if folder.parent != ZOO and path.resolve().parent != folder.resolve():
        raise file_error(path, "is a link that leads out of the model's folder")
    return path


def read_card(folder: Path) -> Card:
    return read_record(model_file(folder, CARD_FILE), Card)


def fingerprint(path: Path) -> str:
    """Tells a file's bytes from others', and reveals nothing of them."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]


def read_seen(folder: Path) -> set[str]:
    """Fingerprints of the files that a model, or one that it started from, was trained on."""
    if not (folder / SEEN_FILE).exists():
        return set()
    return {line for _, line in read_lines(model_file(folder, SEEN_FILE))}
