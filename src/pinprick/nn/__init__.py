"""PyTorch pieces that the three jobs share."""
