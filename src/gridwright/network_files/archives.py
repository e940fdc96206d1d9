"""Opens zip files without letting them expand past the limit on a file's size."""

import io
import zipfile
from collections.abc import Iterator
from pathlib import PurePath

from gridwright.files import check_expanded_size

_DEEPEST = 3  # CGMES exchanges zip each profile, and then the set


def open_archive(content: bytes, source: object) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(io.BytesIO(content))
    # zipfile never gives more of a member than the size that it declares.
    check_expanded_size(sum(member.file_size for member in archive.infolist()), source)
    return archive


def is_hidden(path: PurePath) -> bool:
    """Such as the `._` twin that macOS gives each file, or a copy in `.ipynb_checkpoints`."""
    return any(part.startswith(".") and part != ".." for part in path.parts)


def unpacked(name: str, content: bytes, source: object, depth: int = 0) -> Iterator[tuple[str, bytes]]:
    """The file itself, or for a zip file each file within it that is not hidden, with its name."""
    if not name.lower().endswith(".zip"):
        yield name, content
    elif depth == _DEEPEST:
        raise ValueError(f"zip files are nested more than {_DEEPEST} deep")
    else:
        archive = open_archive(content, source)
        for member in archive.infolist():
            if not is_hidden(PurePath(member.filename)):
                yield from unpacked(member.filename, archive.read(member), source, depth + 1)
