"""What runs a network: OpenVINO on CPUs, PyTorch on GPUs."""

import os
import sys
import threading
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from pinprick.core.arrays import Engine, Floats
from pinprick.core.card import Card
from pinprick.core.errors import PinprickError, file_error, require
from pinprick.io.model_folder import GRAPH_FILE, model_file

PRECISIONS = ("auto", "bf16", "f32")


def cache_folder() -> Path:
    return Path(os.environ.get("PINPRICK_CACHE") or user_cache_path("pinprick"))


def open_engine(
    folder: Path, card: Card, device: str = "cpu", precision: str = "auto", threads: int | None = None
) -> Engine:
    if precision not in PRECISIONS:
        raise PinprickError(f"precision is one of {', '.join(PRECISIONS)}, not {precision!r}")
    precision = "f32" if card.needs_float32 else precision
    if device == "cpu":
        return OpenVinoEngine(model_file(folder, GRAPH_FILE), precision, threads)
    require("torch", "safetensors")
    from pinprick.nn.weights import load_network
    from pinprick.runtime.torch_engine import TorchEngine

    return TorchEngine(load_network(folder, card), device, precision)


@cache
def import_openvino() -> Any:
    """OpenVINO without its model converter, whose import reports usage and writes to the user's home."""
    converter = "openvino.tools.ovc"
    if "openvino" not in sys.modules:
        sys.modules[converter] = None  # type: ignore[assignment]
    try:
        import openvino
    finally:
        if sys.modules.get(converter) is None:
            sys.modules.pop(converter, None)
    return openvino


class OpenVinoEngine:
    """Compiled once for all input sizes, so that a new size costs no new compilation."""

    def __init__(self, graph: Path, precision: str = "auto", threads: int | None = None) -> None:
        content = graph.read_bytes()
        if b"location" in content:  # the key by which ONNX names another file
            raise file_error(graph, "refers to data in other files, which a model may not do")
        core = import_openvino().Core()
        has_bf16 = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        self.precision = "bf16" if has_bf16 and precision != "f32" else "f32"
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": self.precision,
            "INFERENCE_NUM_THREADS": threads or 0,
            "ENABLE_CPU_PINNING": False,
        }
        try:
            self._compiled = core.compile_model(core.read_model(content), "CPU", settings)
        except RuntimeError:
            raise file_error(graph, "not an ONNX graph that can be run") from None
        self._request = self._compiled.create_infer_request()
        self._lock = threading.Lock()

    def __call__(self, batch: Floats) -> Floats:
        with self._lock:
            return np.asarray(
                self._request.infer(np.ascontiguousarray(batch, np.float32), share_inputs=True)[0]
            )
