"""The inputs of one call: finding them, reading them in threads, and naming their outputs."""

import collections
import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from .. import io
from ..io.scene import COORDINATES_FILE
from ..progress import Progress
from ..utils.concurrency import map_ordered
from ..utils.errors import PointKANError
from ..utils.filesystem import PathLike

Sources = io.Source | Iterable[io.Source]
ErrorHandler = Callable[[PointKANError], None] | None
Result = TypeVar("Result")
NAME_PLACEHOLDER = "{name}"


@dataclasses.dataclass
class InputSet:
    """Files and arrays, in order.

    Attributes:
        sources: The path or array of each input.
        names: Each input's path relative to the directory in which it was found.
        on_error: Receives the error of each bad input. If `None`, the first is raised.
        progress: Counts the inputs.
    """

    sources: list[Path | np.ndarray]
    names: list[Path]
    on_error: ErrorHandler
    progress: Progress

    def __len__(self) -> int:
        return len(self.sources)

    def get_display_name(self, index: int) -> str:
        """Return the `file` value of the result for input `index`."""
        source = self.sources[index]
        return str(source if isinstance(source, Path) else self.names[index])

    def report_error(self, error: PointKANError) -> None:
        """Pass the `error` of one input to `on_error`, or raise it if there is none."""
        if self.on_error is None:
            raise error
        self.on_error(error)

    def map(
        self, title: str, function: Callable[[Path | np.ndarray], Result]
    ) -> Iterator[tuple[int, Result]]:
        """Apply `function` to the inputs in threads, as the job `title`.

        Yields:
            The index and the result of each input for which it raised no `PointKANError`.
        """

        def apply(source: Path | np.ndarray) -> Result:
            with io.attribute_errors(source):
                return function(source)

        self.progress.start(title, len(self), "files")
        for index, future in enumerate(map_ordered(apply, self.sources)):
            if isinstance(error := future.exception(), PointKANError):
                self.report_error(error)
            else:
                yield index, future.result()
            self.progress.advance(1)
        self.progress.stop()

    def resolve_output_paths(
        self,
        out: PathLike,
        suffixes: Sequence[str],
        overwrite: bool,
        directory_suffixes: Sequence[str] = (),
    ) -> list[Path]:
        """Return an output path for each input.

        Args:
            out: A file, a pattern with `{name}`, or a directory.
            suffixes: The valid suffixes. Files in a directory get the first.
            overwrite: Allow existing files at paths that are derived from the inputs' names.
            directory_suffixes: The suffix of each output in a directory, instead of the first.

        Raises:
            PointKANError: If the suffix is invalid, two paths collide, one is an input, or one
                exists that neither `out` nor `overwrite` allows to be replaced.
        """
        path = make_output_pattern(out, suffixes)
        if len(self) > 1 and NAME_PLACEHOLDER not in str(path):
            example = path.with_name(f"{path.stem}-{NAME_PLACEHOLDER}{path.suffix}")
            raise PointKANError(
                f"{len(self):,} files cannot share {out}. "
                f"Give a directory, or a pattern: '{example}'"
            )
        # Names that differ only in their suffix keep it. Some file systems ignore letter case.
        stems = [str(name.with_suffix("")) for name in self.names]
        counts = collections.Counter(map(str.casefold, stems))
        pairs = zip(stems, map(str, self.names), strict=True)
        names = [name if counts[stem.casefold()] > 1 else stem for stem, name in pairs]
        if len(set(map(str.casefold, names))) < len(names):
            raise PointKANError(
                f"Two inputs have the same name, so they would share a file in {out}. "
                "Give the directory that holds both, or process them one at a time."
            )
        paths = [Path(str(path).replace(NAME_PLACEHOLDER, name)) for name in names]
        if directory_suffixes and path != Path(out).expanduser():
            paths = list(map(Path.with_suffix, paths, directory_suffixes))
        self.check_output_paths(paths)
        if NAME_PLACEHOLDER in str(path) and not overwrite:
            check_absent(paths)
        return paths

    def check_output_paths(self, paths: Iterable[Path]) -> None:
        """Raise `PointKANError` if one of `paths` is a directory, or an input under any name."""
        files = (source for source in self.sources if isinstance(source, Path))
        inputs = {_get_inode(path) for path in files if path.exists()}
        for path in paths:
            if path.is_dir() or (path.exists() and _get_inode(path) in inputs):
                kind = "a directory" if path.is_dir() else "an input, which is never overwritten"
                raise PointKANError(f"{path} is {kind}. Choose another name for the output.")


def make_output_pattern(out: PathLike, suffixes: Sequence[str]) -> Path:
    """Return `out` as a file or a pattern. See `InputSet.resolve_output_paths`."""
    path = Path(out).expanduser()
    if path.is_dir() or not path.suffix:
        path = path / f"{NAME_PLACEHOLDER}{suffixes[0]}"
    if path.suffix.lower() not in suffixes:
        raise PointKANError(f"{out} must be a directory, or end in {', '.join(suffixes)}.")
    return path


def check_absent(paths: Iterable[Path], explanation: str = "") -> None:
    """Raise `PointKANError`, with the sentence `explanation`, if one of `paths` exists."""
    if existing := list(filter(os.path.lexists, paths)):
        others = f", and so do {len(existing) - 1:,} more outputs" if existing[1:] else ""
        raise PointKANError(
            f"{existing[0]} already exists{others}.{explanation} Choose another destination, or "
            "replace existing files with `overwrite=True`."
        )


def _get_inode(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def collect_inputs(
    sources: Sources,
    on_error: ErrorHandler,
    progress: Progress,
    suffixes: Sequence[str] = io.SUFFIXES,
    are_scenes: bool = False,
) -> InputSet:
    """Expand `sources` to files and arrays. Directories are searched for `suffixes`.

    With `are_scenes`, a directory with `coord.npy` is one input, in place of its NPY files.

    Raises:
        PointKANError: If a directory has no such files, and `on_error` is `None`.
    """
    inputs = InputSet([], [], on_error, progress)
    array = io.as_array(sources)
    members: Any = [sources] if isinstance(sources, str | os.PathLike) else sources
    for source in members if array is None else [array]:
        if not isinstance(source, str | os.PathLike):
            inputs.sources.append(source)  # converted when it is read, so that an error is its own
            inputs.names.append(Path(f"array{len(inputs.names)}"))
            continue
        path = Path(source).expanduser()
        if not path.is_dir():
            inputs.sources.append(path)
            inputs.names.append(Path(path.name))
            continue
        files = io.find_files(path, suffixes)
        if skipped := io.find_files(path, io.UNSUPPORTED_SUFFIXES):
            kinds = ", ".join(sorted({file.suffix.lower() for file in skipped}))
            progress.note(f"Files of unsupported formats in {path}: {len(skipped):,} ({kinds}).")
        if not files:
            inputs.report_error(
                PointKANError(f"{path} holds no files that end in {' '.join(io.SUFFIXES)}.")
            )
        if are_scenes:
            scenes = {file.parent for file in files if file.name == COORDINATES_FILE}
            arrays = {file for file in files if file.parent in scenes and file.suffix == ".npy"}
            files = sorted(set(files) - arrays | scenes)
        inputs.sources += files
        inputs.names += [
            Path(path.resolve().name) if file == path else file.relative_to(path) for file in files
        ]
    return inputs
