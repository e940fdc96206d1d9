"""A grid state as plain data: small, hashable and cheap to send to a worker."""

import hashlib
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

Quantity = Literal[
    "gen.vm_pu", "shunt.step", "trafo.tap_pos", "trafo3w.tap_pos", "gen.p_mw", "load.p_mw", "load.q_mvar"
]


class Change(NamedTuple):
    """A new value for one cell of a pandapower table."""

    quantity: Quantity
    element_id: int
    value: float


@dataclass(frozen=True)
class Network:
    """The text of a pandapower JSON file. Networks with the same text are equal."""

    sha256: str
    source: str = field(compare=False)
    compressed: bytes = field(compare=False, repr=False)

    @classmethod
    def from_text(cls, text: str, source: str) -> Self:
        content = text.encode()
        return cls(hashlib.sha256(content).hexdigest(), source, zlib.compress(content, 1))

    @property
    def text(self) -> str:
        return zlib.decompress(self.compressed).decode()


@dataclass(frozen=True)
class GridState:
    """A network and the values that differ from its file."""

    network: Network
    changes: tuple[Change, ...] = ()

    def changed(self, changes: Iterable[Change]) -> "GridState":
        latest = {change[:2]: change for change in (*self.changes, *changes)}
        return GridState(self.network, tuple(sorted(latest.values())))
