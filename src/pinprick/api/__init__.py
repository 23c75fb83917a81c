"""What the library and the command offer: load, detect, train, evaluate, export."""
