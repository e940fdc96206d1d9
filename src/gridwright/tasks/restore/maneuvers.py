"""The three maneuvers, and the rules for which are legal: RestoreBench's, or a network's own ranges."""

from collections.abc import Collection, Iterator
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from gridwright.grid.controls import SETPOINT_BAND_PU, SETPOINT_STEP_PU
from gridwright.grid.inventory import Inventory
from gridwright.grid.state import Change, Quantity

ACTIONS_VERSION = "restorebench-1"
TAP_BAND = (-2, 2)
_MATCH_TOLERANCE = 1e-10
# The rules that a network may name in place of RestoreBench's. Both keep each control inside its own range.
OWN_STEPS = "own_steps"  # a maneuver moves it by one position
OWN_RANGES = "own_ranges"  # a maneuver moves it to any position

ManeuverType = Literal["GEN_V_SETPOINT", "SHUNT_STEP", "TAP_ADJUSTMENT"]
_QUANTITY: dict[ManeuverType, Quantity] = {
    "GEN_V_SETPOINT": "gen.vm_pu",
    "SHUNT_STEP": "shunt.step",
    "TAP_ADJUSTMENT": "trafo.tap_pos",
}
_KIND = {quantity: kind for kind, quantity in _QUANTITY.items()}
_PUBLISHED_FIELDS = {
    "GEN_V_SETPOINT": ("gen_id", "new_vm_pu"),
    "SHUNT_STEP": ("shunt_id", "new_step"),
    "TAP_ADJUSTMENT": ("trafo_id", "new_tap_pos"),
}


class Maneuver(BaseModel):
    """One step of one control."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    type: ManeuverType
    device_id: int = Field(description="The id of the generator, shunt or transformer; not its bus.")
    new_value: float = Field(allow_inf_nan=False, description="The new setpoint in pu, shunt step or tap position.")

    @model_validator(mode="before")
    @classmethod
    def _from_published(cls, data: Any) -> Any:
        """Also takes the form of RestoreBench's files, which names its fields by kind."""
        if not isinstance(data, dict):
            return data
        if any(isinstance(value, bool) for value in data.values()):
            raise ValueError("true and false are not numbers")
        names = _PUBLISHED_FIELDS.get(str(data.get("type")))
        if names is None or not data.keys() & names:
            return data
        if data.keys() != {"type", *names}:
            raise ValueError(f"{data['type']} takes exactly {names[0]} and {names[1]}")
        if names[1] == "new_step" and not isinstance(data["new_step"], int):
            raise ValueError("new_step must be the integer 0 or 1")
        return {"type": data["type"], "device_id": data[names[0]], "new_value": data[names[1]]}

    @classmethod
    def of(cls, change: Change) -> Self:
        return cls(type=_KIND[change.quantity], device_id=change.element_id, new_value=change.value)

    @property
    def change(self) -> Change:
        return Change(_QUANTITY[self.type], self.device_id, self.new_value)

    def published(self) -> dict[str, Any]:
        id_field, value_field = _PUBLISHED_FIELDS[self.type]
        return {"type": self.type, id_field: self.device_id, value_field: self._plain_value}

    def __str__(self) -> str:
        return f"{self.type} {self.device_id} to {self._plain_value}"

    @property
    def _plain_value(self) -> float:
        is_whole = self.type != "GEN_V_SETPOINT" and self.new_value.is_integer()
        return int(self.new_value) if is_whole else self.new_value


class IllegalManeuverError(Exception):
    """Its text says why the rules forbid a maneuver."""


def unwrapped(entry: Any) -> Any:
    """A plan's entry holds its maneuver bare, or under `action` beside a diagnosis and a rationale."""
    return entry.get("action", entry) if isinstance(entry, dict) else entry


def legal_changes(inventory: Inventory, saturated_gens: Collection[int]) -> Iterator[Change]:
    """In the published order: generators, shunts, transformers; by id; the lower target first."""
    for quantity, devices in zip(_KIND, (inventory.gens, inventory.shunts, inventory.taps), strict=True):
        for index in devices:
            for target in _targets(inventory, quantity, index):
                if not _raises_saturated(inventory, change := Change(quantity, index, target), saturated_gens):
                    yield change


def resolve(maneuver: Maneuver, inventory: Inventory, saturated_gens: Collection[int]) -> Change:
    """The exact change that a maneuver asks for. Raises IllegalManeuverError with the reason."""
    quantity, index, value = maneuver.change
    name, devices = {
        "gen.vm_pu": ("generator", inventory.gens),
        "shunt.step": ("shunt", inventory.shunts),
        "trafo.tap_pos": ("tap changer", inventory.taps),
    }[quantity]
    if index not in devices:
        raise IllegalManeuverError(f"there is no {name} {index} in service")
    targets = _targets(inventory, quantity, index)
    if targets and inventory.rules == OWN_RANGES:
        now = setting(inventory, quantity, index)
        targets = [each for each in inventory.controls[quantity, index].positions if each != now]
    for target in targets:
        if abs(target - value) <= _MATCH_TOLERANCE:
            change = Change(quantity, index, target)
            if _raises_saturated(inventory, change, saturated_gens):
                raise IllegalManeuverError(f"generator {index} is at its upper Q limit and cannot be raised")
            return change
    if not targets:
        raise IllegalManeuverError(f"{name} {index} cannot be moved")
    raise IllegalManeuverError(f"{name} {index} can move only to {' or '.join(f'{each:.12g}' for each in targets)}")


def own_ranges(inventory: Inventory) -> Iterator[tuple[ManeuverType, int, float, float]]:
    """Each control that a maneuver can move under the network's own rules, with its lowest and highest position."""
    for (quantity, index), control in inventory.controls.items():
        if quantity in _KIND and _targets(inventory, quantity, index):
            yield _KIND[quantity], index, control.positions[0], control.positions[-1]


def setting(inventory: Inventory, quantity: Quantity, index: int) -> float:
    """A control's present position."""
    if quantity == "gen.vm_pu":
        return inventory.gens[index].vm_pu
    return inventory.shunts[index].step if quantity == "shunt.step" else inventory.taps[index].tap_pos


def _targets(inventory: Inventory, quantity: Quantity, index: int) -> list[float]:
    """The moves on offer. Under OWN_RANGES these are the next position each way, and both ends."""
    # pandapower refuses different setpoints on one bus, and a maneuver moves only one of them.
    if quantity == "gen.vm_pu" and index in inventory.tied_gens:
        return []
    if inventory.rules not in (OWN_STEPS, OWN_RANGES):
        return _published_targets(inventory, quantity, index)
    control = inventory.controls.get((quantity, index))
    now, positions = setting(inventory, quantity, index), control.positions if control else ()
    below, above = [each for each in positions if each < now], [each for each in positions if each > now]
    ends = below[:1] + above[-1:] if inventory.rules == OWN_RANGES else []
    return sorted({*below[-1:], *above[:1], *ends})


def _published_targets(inventory: Inventory, quantity: Quantity, index: int) -> list[float]:
    if quantity == "gen.vm_pu":
        vm_pu, (low, high) = inventory.gens[index].vm_pu, SETPOINT_BAND_PU
        if not low <= vm_pu <= high:
            return []
        targets = (round(min(max(vm_pu + step, low), high), 10) for step in (-SETPOINT_STEP_PU, SETPOINT_STEP_PU))
        return [target for target in targets if abs(target - vm_pu) > _MATCH_TOLERANCE]
    if quantity == "shunt.step":
        shunt = inventory.shunts[index]
        return [1 - shunt.step] if shunt.max_step == 1 and shunt.step in (0, 1) else []
    tap = inventory.taps[index]
    return [
        target
        for target in (tap.tap_pos - 1, tap.tap_pos + 1)
        if tap.tap_min <= target <= tap.tap_max and TAP_BAND[0] <= target <= TAP_BAND[1]
    ]


def _raises_saturated(inventory: Inventory, change: Change, saturated_gens: Collection[int]) -> bool:
    quantity, index, value = change
    return quantity == "gen.vm_pu" and index in saturated_gens and value > inventory.gens[index].vm_pu
