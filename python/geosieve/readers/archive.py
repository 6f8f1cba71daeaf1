"""Lists the files of a directory or a zip archive, and unpacks archives into a temporary directory."""

import shutil
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from geosieve.errors import DataError
from geosieve.readers.column_alignment import create_unique_name
from geosieve.readers.files import WORKBOOK_SUFFIXES, escape_file_name
from geosieve.readers.limits import MEGABYTE
from geosieve.utils.paths import MANIFEST_NAME, OUTPUT_MARKER_NAME, list_data_files
from geosieve.utils.value_class import value_class

# These limits apply to one archive together with the archives inside it.
MAX_UNPACKED_BYTES = 4000 * MEGABYTE
MAX_MEMBER_COUNT = 100_000
MAX_NESTING_DEPTH = 3

_WORKBOOK_MEMBERS = frozenset({"[Content_Types].xml", "mimetype", "xl/workbook.xml"})
_ENCRYPTED_FLAG = 0x1
# `zipfile` raises NotImplementedError for a compression method that it lacks, and ValueError for a damaged offset.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OSError)


@value_class
class InputFiles:
    """The files of a directory or an archive, by their path relative to it.

    Attributes:
        path: The directory or the archive.
        paths: Where each file can be read. For a member of an archive that is a temporary file.
        statuses: Why each other file cannot be read.
    """

    path: Path
    paths: Mapping[str, Path]
    statuses: Mapping[str, str]

    @property
    def name(self) -> str:
        """The name of the directory or the archive."""
        return escape_file_name(self.path.resolve().name)


def is_archive(path: Path) -> bool:
    """Return whether `path` is a zip archive. A workbook is a zip file too, but not an archive."""
    suffix = path.suffix.lower()
    if suffix in WORKBOOK_SUFFIXES:
        return False
    try:
        if not path.is_file():
            return False
        if suffix == ".zip":
            return True
        with zipfile.ZipFile(path) as archive:
            return _WORKBOOK_MEMBERS.isdisjoint(archive.namelist())
    except _ZIP_ERRORS:
        return False


@contextmanager
def open_input_files(path: Path, suffixes: frozenset[str]) -> Iterator[InputFiles]:
    """List a directory or an archive. Of the members of archives, only those with these `suffixes` are unpacked."""
    with ExitStack() as stack:
        collector = _FileCollector(stack, suffixes)
        if path.is_dir():
            for file in list_data_files(path):
                collector.add_file(escape_file_name(file.relative_to(path).as_posix()), file, depth=0)
        else:
            collector.add_archive("", path, depth=0)
        yield InputFiles(path=path, paths=collector.paths, statuses=collector.statuses)


class _FileCollector:
    """Collects files by name, and replaces each archive with its members."""

    def __init__(self, stack: ExitStack, suffixes: frozenset[str]) -> None:
        self.paths: dict[str, Path] = {}
        self.statuses: dict[str, str] = {}
        self._stack, self._suffixes = stack, suffixes
        self._member_names: set[str] = set()
        self._byte_count = self._member_count = 0

    @cached_property
    def _temporary_directory(self) -> Path:
        return Path(self._stack.enter_context(TemporaryDirectory(prefix="geosieve-")))

    def add_file(self, name: str, path: Path, depth: int) -> None:
        if path.suffix.lower() == ".zip":
            try:
                self.add_archive(f"{name}/", path, depth)
            except DataError as error:
                self.statuses[name] = f"unreadable: {error}"
        else:
            self.paths[name] = path

    def add_archive(self, prefix: str, path: Path, depth: int) -> None:
        if depth == 0:
            self._byte_count = self._member_count = 0
        if depth >= MAX_NESTING_DEPTH:
            raise DataError(f"{path.name} is inside {depth} other archives, which is past the limit. Unpack them.")
        try:
            archive = zipfile.ZipFile(path)
        except _ZIP_ERRORS as error:
            raise DataError(f"{path.name} is not a complete zip archive. Download or create it again.") from error
        with archive:
            members = _list_members(archive)
            self._check_limits(path, members)
            for relative_path, member in members:
                name = str(create_unique_name(prefix + str(relative_path), self._member_names))
                self._member_names.add(name)
                if not self._is_unpacked(relative_path):
                    self.statuses[name] = "skipped: not a format that geosieve reads"
                elif member.flag_bits & _ENCRYPTED_FLAG:
                    self.statuses[name] = "unreadable: it is encrypted. Unpack the archive with its password."
                else:
                    self._unpack_member(archive, member, name, relative_path.name, depth)

    def _is_unpacked(self, relative_path: PurePosixPath) -> bool:
        return relative_path.suffix.lower() in self._suffixes or relative_path.suffix.lower() == ".zip"

    def _check_limits(self, path: Path, members: list[tuple[PurePosixPath, zipfile.ZipInfo]]) -> None:
        # `zipfile` never reads past the size that a member declares, so the declared sizes can be trusted.
        byte_count = self._byte_count + sum(member.file_size for name, member in members if self._is_unpacked(name))
        member_count = self._member_count + len(members)
        if byte_count > MAX_UNPACKED_BYTES:
            raise DataError(
                f"{path.name} unpacks to {byte_count / MEGABYTE:,.0f} MB, and the limit is "
                f"{MAX_UNPACKED_BYTES / MEGABYTE:,.0f} MB. Unpack it, and name the directory."
            )
        if member_count > MAX_MEMBER_COUNT:
            raise DataError(
                f"{path.name} holds {member_count:,} files, and the limit is {MAX_MEMBER_COUNT:,}. "
                "Unpack it, and name the directory."
            )
        self._byte_count, self._member_count = byte_count, member_count

    def _unpack_member(
        self, archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str, file_name: str, depth: int
    ) -> None:
        # Only the last component of a member's name reaches the file system, under a new directory.
        target = self._temporary_directory / str(len(self._member_names)) / file_name.replace(":", "_")
        try:
            target.parent.mkdir()
            with archive.open(member) as source, target.open("xb") as destination:
                shutil.copyfileobj(source, destination)
        except _ZIP_ERRORS as error:
            cause = getattr(error, "strerror", None) or "it is damaged, or compressed by an unsupported method"
            self.statuses[name] = f"unreadable: it cannot be unpacked: {cause}."
        else:
            self.add_file(name, target, depth + 1)


def _list_members(archive: zipfile.ZipFile) -> list[tuple[PurePosixPath, zipfile.ZipInfo]]:
    """List the files in the order of `list_data_files`, and without those that it omits."""
    members = []
    for member in archive.infolist():
        name = member.filename.replace("\\", "/")
        parts = [part for part in name.split("/") if part not in ("", ".", "..")]
        if parts and not name.endswith("/"):
            members.append((PurePosixPath(*parts), member))
    output_directories = {path.parent for path, _ in members if path.name in (MANIFEST_NAME, OUTPUT_MARKER_NAME)}
    output_directories.discard(PurePosixPath())
    data_members = [
        (path, member)
        for path, member in members
        if not any(part.startswith((".", "~$", "__MACOSX")) for part in path.parts)
        and output_directories.isdisjoint(path.parents)
    ]
    return sorted(data_members, key=lambda item: item[0].parts)
