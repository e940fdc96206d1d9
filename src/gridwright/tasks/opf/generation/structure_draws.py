"""Draws a structure around one catalogue entry, its focus."""

from collections.abc import Sequence
from random import Random
from typing import Any

from gridwright.files import validated
from gridwright.opf.catalogue import CATALOGUE, entries
from gridwright.opf.model.period import Network
from gridwright.opf.specification import Structure
from gridwright.tasks.opf.corpus import Level
from gridwright.tasks.opf.generation.compatibility import can_join
from gridwright.tasks.opf.generation.entry_draws import DRAWS
from gridwright.tasks.opf.generation.matpower_code import WRITTEN
from gridwright.tasks.opf.generation.systems import PLAIN_PROBLEMS, OperatingPoint

# The AC OPF and the generation cost are what every other entry departs from.
FOCUSES = tuple(name for name in CATALOGUE if name in DRAWS and name != "ACOPF")

MOST_OF_A_KIND: dict[Level, int] = {3: 1, 4: 2}  # objective terms, and likewise constraints
_EXTRA_CHANCE = 0.3  # that each free place is filled
_NETWORK_WEIGHTS: dict[Network, int] = {"ac": 3, "dc": 4, "none": 1}
_PRICED_RESERVES = {
    "regulation_up_price": "regulation_up_requirement",
    "spinning_price": "spinning_reserve_requirement",
}
# Slow to solve or seldom binding, so they appear only as a focus.
_NEVER_EXTRA = frozenset(
    {"real_power_reserve_cost", "voltage_stability_margin_cost", "voltage_stability_constraint", "N1_security_AC"}
)


def draw_network(focus: str, rng: Random) -> Network:
    networks = CATALOGUE[focus].networks
    return rng.choices(networks, [_NETWORK_WEIGHTS[network] for network in networks])[0]


def draw_structure(
    focus: str, level: Level, at: OperatingPoint, network: Network, allowed: Sequence[str], rng: Random
) -> Structure | None:
    """None if the system gives the focus nothing to act on. Entries beside the focus come from `allowed`."""
    drawn: dict[str, dict[str, Any]] = {}

    def add(name: str) -> bool:
        if (parameters := DRAWS[name](at, rng)) is not None:
            has_network = "network" in CATALOGUE[name].model_fields
            drawn[name] = {"name": name} | ({"network": network} if has_network else {}) | parameters
        return name in drawn

    def of_kind(kind: str) -> list[dict[str, Any]]:
        return [entry for name, entry in drawn.items() if CATALOGUE[name].kind == kind]

    if not add(focus) or not all(add(name) for price, name in _PRICED_RESERVES.items() if price in drawn[focus]):
        return None
    if not of_kind("problem"):
        add(PLAIN_PROBLEMS[network])
    for kind in ("objective", "constraint"):
        for _ in range(MOST_OF_A_KIND[level] - len(of_kind(kind))):
            extras = [
                entry.key
                for entry in entries(kind)
                if entry.key in set(allowed) - _NEVER_EXTRA - drawn.keys()
                and (entry.key in WRITTEN or focus not in WRITTEN)  # so that the sample keeps its MATPOWER code
                and not entry.objection(network, list(drawn))
                and can_join(entry.key, focus, at.system, network)
            ]
            if extras and rng.random() < _EXTRA_CHANCE:
                add(rng.choice(extras))
    added = {f"{kind}_modification": of_kind(kind) for kind in ("objective", "constraint")}
    return validated({"problem": of_kind("problem")[0], **added}, Structure, "a drawn structure")
