"""Where a plug-in's code is, so that its faults can name a file and a line."""

import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class Origin(NamedTuple):
    home: Path  # its file, or its package's folder
    definition: str  # the place to name when a fault passes through none of its lines

    def place(self, frames: Iterable[traceback.FrameSummary]) -> str:
        """The file and line of the innermost frame in the plug-in's own code."""
        own = [frame for frame in frames if Path(frame.filename).is_relative_to(self.home)]
        return f"{own[-1].filename}, line {own[-1].lineno}" if own else self.definition

    def blame(self, error: BaseException) -> str:
        """The error on one line, after the place in the plug-in that it came from."""
        if isinstance(error, SyntaxError) and error.filename and error.lineno:
            return f"{error.filename}, line {error.lineno}: {type(error).__name__}: {error.msg}"
        place = self.place(traceback.extract_tb(error.__traceback__))
        text = str(traceback.TracebackException.from_exception(error, limit=0))  # as its own __str__ may fail
        return f"{place}: {type(error).__name__}: {' '.join(text.split())}"
