"""What the sequence networks share."""

from typing import ClassVar

from pinprick.nn.network import Network


class TrackNetwork(Network):
    job = "tracks"
    normalisation: ClassVar[str]
    """Decides what it is shown: clips, or one frame's features."""
