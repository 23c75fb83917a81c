"""A network as an ONNX graph, and the proof that the graph computes the same."""

import copy
import warnings
from io import BytesIO
from pathlib import Path

import numpy as np
import torch

from pinprick.core.errors import file_error
from pinprick.nn.network import Network
from pinprick.runtime.engines import OpenVinoEngine
from pinprick.runtime.torch_engine import TorchEngine

TOLERANCE = 1e-3


def onnx_bytes(network: Network) -> bytes:
    """Norms are folded into their convolutions."""
    network = copy.deepcopy(network).cpu().eval()
    graph = BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # the tracer's doubts are settled by check_parity
        torch.onnx.export(
            network,
            (network.example(),),
            graph,  # type: ignore[arg-type]
            input_names=["input"],
            output_names=["output"],
            dynamic_axes={"input": {axis: f"axis{axis}" for axis in network.free_axes}},
            opset_version=18,
            dynamo=False,  # a tenth of the time, and no source paths in the graph
        )
    return graph.getvalue()


def check_parity(network: Network, graph: Path) -> float:
    """The largest difference between PyTorch and the graph, relative to values above 1, at two sizes."""
    reference, exported = TorchEngine(copy.deepcopy(network)), OpenVinoEngine(graph, "f32")
    example = network.example().numpy()
    other = np.concatenate([example, np.flip(example, -1)], axis=network.free_axes[-1])
    worst = 0.0
    for batch in (example, other):
        expected = reference(batch)
        worst = max(worst, float((np.abs(exported(batch) - expected) / np.maximum(np.abs(expected), 1)).max()))
    if not worst <= TOLERANCE:
        raise file_error(graph, f"the graph differs from the network by {worst:.2g}")
    return worst
