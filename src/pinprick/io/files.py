"""Finding input files, reading text, and writing so that no half file looks finished."""

import glob
import os
import re
import shutil
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from pinprick.core.card import FORMAT_VERSION, first_fault
from pinprick.core.errors import PinprickError, file_error, noting
from pinprick.core.limits import MAX_TEXT_BYTES

AnyPath = str | os.PathLike[str]
STAGE_FOLDER = ".unfinished"
R = TypeVar("R", bound=BaseModel)


def natural_key(path: AnyPath) -> tuple[list[int | str], str]:
    """Sorts as people count: 2 before 10."""
    parts = re.split(r"(\d+)", str(path).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], str(path)


def list_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """A folder's own files with one of the lower-case `suffixes`, hidden ones left out."""
    return _wanted(folder.iterdir(), suffixes)


def _wanted(paths: Iterable[Path], suffixes: Collection[str]) -> list[Path]:
    visible = (path for path in paths if not path.name.startswith(".") and not path.is_dir())
    return sorted((path for path in visible if path.suffix.lower() in suffixes), key=natural_key)


def find_child(folder: Path, *names: str) -> Path | None:
    """The first of `names` that is in `folder`, in any letter case."""
    children = {child.name.casefold(): child for child in folder.iterdir()} if folder.is_dir() else {}
    return next((children[name.casefold()] for name in names if name.casefold() in children), None)


def expand_inputs(
    inputs: Iterable[AnyPath], suffixes: Collection[str], failures: list[str] | None = None
) -> list[Path]:
    """Files, folders and glob patterns as a list of files, each once. A named file may have any suffix.

    An input that gives no file is an error; with `failures`, only if no other gives one either.
    """
    files: list[Path] = []
    errors = []
    for given in inputs:
        path = Path(given)
        if path.is_dir():
            found = list_files(path, suffixes)
        elif path.exists():
            found = [path]
        else:
            found = _wanted(map(Path, glob.glob(str(given), recursive=True)), suffixes)  # noqa: PTH207
        if not found:
            cause = f"holds no {', '.join(sorted(suffixes))} file" if path.is_dir() else "no such file"
            errors.append(file_error(given, cause))
        garbled = [path for path in found if re.search("[\ud800-\udfff]", str(path.absolute()))]
        errors += [file_error(ascii(str(path)), "the name is not UTF-8; rename it") for path in garbled]
        files += [path for path in found if path not in garbled]
    for error in errors:
        if failures is None or not files:
            raise error
        with noting(failures):
            raise error
    return list({path.absolute(): path for path in files}.values())


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """File names, with as many of their folders as it takes to tell them apart."""
    if len({path.name for path in paths}) == len(paths):
        return [path.name for path in paths]
    resolved = [Path(os.path.normpath(path.absolute())) for path in paths]
    root = os.path.commonpath([path.parent for path in resolved])
    return [path.relative_to(root).as_posix() for path in resolved]


def distinct_stems(names: Sequence[str]) -> list[str]:
    """A stem for each name's output files, distinct even where the file system ignores case."""
    uses = Counter(Path(name).stem.casefold() for name in names)
    taken = {stem for stem, count in uses.items() if count == 1}
    stems = []
    for name in names:
        stem = Path(name).stem.replace("\\", "_")
        if uses[stem.casefold()] > 1:
            stem = re.sub(r"[/\\.]", "_", name)
            while stem.casefold() in taken:
                stem += "_"
            taken.add(stem.casefold())
        stems.append(stem)
    return stems


def read_text(path: Path) -> str:
    """UTF-8 text, with or without a byte-order mark, with any line ends."""
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise file_error(path, f"larger than the limit of {MAX_TEXT_BYTES:,} bytes")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise file_error(path, "not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise file_error(path, error.strerror) from None


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its number."""
    lines = enumerate(map(str.strip, read_text(path).split("\n")), start=1)
    return [(number, line) for number, line in lines if line]


def read_record(path: Path, kind: type[R]) -> R:
    return parse_record(read_text(path), kind, path)


def parse_record(text: str, kind: type[R], path: Path) -> R:
    """JSON of ours from `path`, refused if a later release wrote it in a newer format."""
    try:
        fields = from_json(text)
    except ValueError as error:
        raise file_error(path, f"not valid JSON: {error}") from None
    version = fields.get("format_version") if isinstance(fields, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise file_error(path, f"format version {version} is newer than {FORMAT_VERSION}; upgrade pinprick")
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise file_error(path, first_fault(error)) from None


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """A hidden name to write to, which becomes `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{os.getpid()}-{path.name[-100:]}")
    try:
        yield partial
        partial.replace(path)
    finally:
        remove(partial)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_path(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_record(path: Path, record: BaseModel) -> None:
    write_text(path, record.model_dump_json(indent=2) + "\n")


def refuse_existing(paths: Iterable[Path], overwrite: bool) -> None:
    """Stop before any work if finished output would be replaced unasked."""
    for path in paths:
        if path.exists() and not overwrite:
            raise PinprickError(f"{path}: already exists; choose another --out, or pass --overwrite")


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def publish(stage: Path, out: Path, overwrite: bool, last: str = "") -> None:
    """Moves what was made in `stage` into `out`, in place of whatever has the same name there."""
    entries = sorted(stage.iterdir(), key=lambda entry: entry.name == last)
    refuse_existing((out / entry.name for entry in entries), overwrite)
    for entry in entries:
        remove(out / entry.name)
        entry.rename(out / entry.name)
    stage.rmdir()


@contextmanager
def staged_folder(out: Path, overwrite: bool, inputs: Iterable[AnyPath] = ()) -> Iterator[Path]:
    """A hidden folder to make a data set in, whose content moves into `out` only if the block ends well."""
    for path in inputs:
        if Path(path).resolve().is_relative_to(out.resolve()):
            raise file_error(out, f"holds the input {path}; choose another --out")
    refuse_existing(out.glob("[!.]*"), overwrite)
    stage = out / STAGE_FOLDER
    remove(stage)
    stage.mkdir(parents=True)
    try:
        yield stage
        publish(stage, out, overwrite)
    finally:
        remove(stage)
