"""Pictures of what a network's layers put out."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pinprick.api.models import build_model
from pinprick.core.arrays import Array
from pinprick.core.errors import PinprickError, choose, require
from pinprick.io.files import AnyPath
from pinprick.io.images import ImageSource, read_image
from pinprick.io.model_folder import find_model, read_card
from pinprick.io.plots import panels_png

MOST_SIDE = 1024


def feature_figure(model: AnyPath, image: ImageSource, layers: Sequence[str] = ()) -> bytes:
    """A PNG of the image, and of each named layer's mean absolute output; by default, of the top layers."""
    require("torch", "safetensors")
    from pinprick.nn.weights import load_network
    from pinprick.runtime.torch_engine import TorchEngine

    folder, raster = find_model(model), read_image(image)
    card = read_card(folder)
    if not card.learned or max(raster.shape) > MOST_SIDE:
        raise PinprickError(f"feature maps need a network, and an image of at most {MOST_SIDE} pixels a side")
    network = load_network(folder, card)
    maps: dict[str, Array] = {}

    def watch(name: str) -> None:
        def keep(_module: Any, _inputs: Any, output: Any) -> None:
            if getattr(output, "ndim", 0) == 4:
                maps[name] = np.asarray(output[0].abs().mean(dim=0))

        choose(
            "a layer", name, {key: module for key, module in network.named_modules() if key.count(".") < 2 and key}
        ).register_forward_hook(keep)

    for name in layers or dict(network.named_children()):
        watch(name)
    build_model(card, TorchEngine(network)).detect(raster)
    return panels_png([("input", raster.grey()), *maps.items()])
