from pathlib import Path


def write_training_report(folder: Path) -> None:
    pass
