"""The first stage of a plan: moving taps, shunts and generator setpoints.

The search aims for a solution, then for secure voltages, then for fewer moves. Sensitivities rank the moves, and a move
is kept only if a power flow confirms it.
"""

from collections.abc import Callable, Iterator
from itertools import accumulate, islice
from typing import Any, NamedTuple

import numpy as np

from gridwright.grid.controls import ControlKey
from gridwright.grid.fast_power_flow import Solution
from gridwright.grid.sensitivity import Linearised
from gridwright.repair.scaled_network import Moves, OperatingPoint, ScaledNetwork
from gridwright.repair.steps import RepairStep

MOVES_SHORT_OF_A_SOLUTION = 8
MOVES_SHORT_OF_SECURE = 10

MAX_MOVES = 30
MARGIN = 1.005  # of loadability, so that the plan does not end on the very edge
BAND_MARGIN_PU = 0.002
WORTHWHILE = 0.02  # a move must remove this share of the voltage excursion to earn its place


class ControlPlan(NamedTuple):
    moves: Moves
    point: OperatingPoint  # at full power if the moves give a solution, and otherwise at the point of collapse


def plan_controls(network: ScaledNetwork, by_agents: Moves, nose: OperatingPoint | None) -> ControlPlan | None:
    """Starts from the agents' moves, if there are any. None if no position of the controls solves at any load."""
    if by_agents and (moved_nose := network.find_nose(by_agents)):
        return _plan_from(network, by_agents, moved_nose)
    if nose:
        return _plan_from(network, {}, nose)
    neutral = _neutral_moves(network)
    start = network.find_nose(neutral) if neutral and not network.is_large else None
    return _plan_from(network, neutral, start) if start else None


def _plan_from(network: ScaledNetwork, moves: Moves, nose: OperatingPoint) -> ControlPlan:
    """Moves that give a solution, or else the few that raise loadability most."""
    if solution := network.solver(moves)(network.full):
        return _polished(network, moves, OperatingPoint(network.full, solution))
    few, few_nose = raise_loadability(network, moves, nose, len(moves) + MOVES_SHORT_OF_A_SOLUTION)
    # More moves are tried only where the first few went a good part of the way.
    is_promising = few_nose.factors.max() - nose.factors.max() > (1 - nose.factors.max()) / 4
    many = raise_loadability(network, few, few_nose)[0] if is_promising else few
    if solution := network.solver(many)(network.full):
        return _polished(network, many, OperatingPoint(network.full, solution))
    return ControlPlan(few, few_nose)


def _neutral_moves(network: ScaledNetwork) -> Moves:
    """Shunts off and every other control in the middle of its range."""
    return {
        key: control.positions[0 if key[0] == "shunt.step" else len(control.positions) // 2]
        for key, control in network.controls.items()
    }


def as_steps(network: ScaledNetwork, moves: Moves, by_agents: Moves) -> list[RepairStep]:
    net, steps = network.grid.net, []
    for key, to in moves.items():
        group, (table, column) = network.controls[key], key[0].split(".")
        by = "search" if key not in by_agents else "agents" if by_agents[key] == to else "both"
        reason = f"its range is {group.positions[0]:g} to {group.positions[-1]:g}"
        changes = group.moved_to(to) if to != group.setting else []
        for value in dict.fromkeys(change.value for change in changes):
            ids = [index for _, index, each in changes if each == value]
            new = value if column == "vm_pu" or not value.is_integer() else int(value)
            steps.append(RepairStep.on(net, "move_control", table, ids, column, new=new, reason=reason, by=by))
    return steps


def _polished(network: ScaledNetwork, moves: Moves, point: OperatingPoint) -> ControlPlan:
    """From moves that give a solution: mends the voltages, and then shortens the plan."""
    mended, end = mend_voltages(network, moves, point)
    # A long tail of small moves is worth its length only if it ends in secure voltages.
    first = dict(islice(mended.items(), max(MOVES_SHORT_OF_SECURE, len(moves))))
    if len(first) < len(mended) and network.excursion_pu(end.solution):
        solution = network.solver(first)(point.factors)
        if solution and network.excursion_pu(solution) <= network.excursion_pu(point.solution):
            mended, end = first, OperatingPoint(point.factors, solution)
    return ControlPlan(*shorten(network, mended, end))


class ControlMove(NamedTuple):
    gain: float
    key: ControlKey
    end: float  # the end of its range that gives the gain


def raise_loadability(
    network: ScaledNetwork, moves: Moves, nose: OperatingPoint, max_moves: int = MAX_MOVES
) -> tuple[Moves, OperatingPoint]:
    """Moves controls until the nose is past the full load, or none helps."""
    for _ in range(4 if network.is_large else max_moves):
        scale = float(nose.factors.max())
        if scale >= MARGIN or len(moves) >= max_moves:
            break
        linear = Linearised(network.moved(moves), nose.solution)
        ranked = _ranked_moves(network, moves, linear, linear.nose_prices(network.demand_pu(nose.factors)))
        wanted = MARGIN / scale - 1
        least = max(network.resolution, min(wanted / 50, 0.005))
        for tried, gain in islice(_bundles(network, moves, ranked, wanted, max_moves), 6 if network.is_slow else 40):
            solve = network.solver(moves | tried)
            if solution := solve(factors := nose.factors * (1 + least)):
                stride = min(max(gain / 2, 4 * network.resolution), 1)
                moves = moves | tried
                nose = network.nose_above(solve, OperatingPoint(factors, solution), stride, MARGIN)
                break
        else:
            break
    return moves, nose


def mend_voltages(network: ScaledNetwork, moves: Moves, point: OperatingPoint) -> tuple[Moves, OperatingPoint]:
    """Moves controls for as long as that brings the voltages nearer to the secure band."""
    for _ in range(8 if network.is_slow else MAX_MOVES):
        if not (before_pu := network.excursion_pu(point.solution)):
            break
        beyond_pu = network.beyond_band_pu(point.solution, BAND_MARGIN_PU)
        weights = np.sign(network.beyond_band_pu(point.solution))
        linear = Linearised(network.moved(moves), point.solution)
        ranked = _ranked_moves(network, moves, linear, linear.voltage_prices(weights), weights)
        best: tuple[float, Moves, Solution] | None = None
        for count, tried in enumerate(_trims(network, moves, ranked, float(beyond_pu @ weights))):
            if count >= (8 if network.is_slow else 48) or (best and (network.is_slow or count >= 10 or not best[0])):
                break
            added = len(tried.keys() - moves.keys())
            if len(moves) + added <= MAX_MOVES and (solution := network.solver(moves | tried)(point.factors)):
                after_pu = network.excursion_pu(solution)
                if after_pu < (best[0] if best else before_pu * (1 - WORTHWHILE) ** max(added, 0.25)):
                    best = after_pu, tried, solution
        if best is None:
            break
        moves, point = moves | best[1], OperatingPoint(point.factors, best[2])
    return moves, point


def shorten(network: ScaledNetwork, moves: Moves, point: OperatingPoint) -> tuple[Moves, OperatingPoint]:
    """Drops each move that the result can do without, and makes the others no larger than they need be."""
    allowed_pu = network.excursion_pu(point.solution) * (1 + WORTHWHILE)

    def holds(tried: Moves) -> Solution | None:
        solution = network.solver(tried)(point.factors)
        return solution if network.excursion_pu(solution) <= allowed_pu else None

    moves = {key: to for key, to in moves.items() if to != network.controls[key].setting}
    for key in list(reversed(moves))[: 10 if network.is_large else None]:
        if solution := holds(fewer := {other: to for other, to in moves.items() if other != key}):
            moves, point = fewer, OperatingPoint(point.factors, solution)
    for key in () if network.is_slow or allowed_pu else list(moves):
        moves, point = _nearest_that_holds(network, moves, point, key, holds)
    return moves, point


def _nearest_that_holds(
    network: ScaledNetwork,
    moves: Moves,
    point: OperatingPoint,
    key: ControlKey,
    holds: Callable[[Moves], Solution | None],
) -> tuple[Moves, OperatingPoint]:
    positions = network.controls[key].positions
    fails, works = (positions.index(each) for each in (network.controls[key].setting, moves[key]))
    while abs(works - fails) > 1:
        middle = (works + fails) // 2
        if solution := holds(tried := {**moves, key: positions[middle]}):
            works, moves, point = middle, tried, OperatingPoint(point.factors, solution)
        else:
            fails = middle
    return moves, point


def _ranked_moves(
    network: ScaledNetwork, moves: Moves, linear: Linearised, prices: Any, own_weights: Any = None
) -> list[ControlMove]:
    """Each control moved to the better end of its range, largest gain first.

    `own_weights` adds the effect of a generator's setpoint on its own bus.
    """
    ends = [
        (key, end)
        for key, control in network.controls.items()
        for end in (control.positions[0], control.positions[-1])
        if end != moves.get(key, control.setting)
    ]
    # Generators on one bus share one setpoint, while each parallel transformer adds its own part.
    changes = [network.controls[key].moved_to(end)[: 1 if key[0] == "gen.vm_pu" else None] for key, end in ends]
    parts = iter(linear.gains(prices, [change for each in changes for change in each]))
    gains = [sum(islice(parts, len(each))) for each in changes]
    best: dict[ControlKey, ControlMove] = {}
    for (key, end), gain in zip(ends, gains, strict=True):
        gen = network.grid.gens.get(key[1]) if key[0] == "gen.vm_pu" else None
        if own_weights is not None and gen and linear.holds_voltage[gen.node]:
            gain += own_weights[gen.node] * (end - linear.power_flow.vm_pu[gen.node])
        if gain >= (best[key].gain if key in best else 0):
            best[key] = ControlMove(gain, key, end)
    return sorted(best.values(), key=lambda move: -move.gain)


def _part_way(network: ScaledNetwork, moves: Moves, move: ControlMove, share: float) -> float:
    """The position that goes at least this share of the way to the end of the move."""
    control = network.controls[move.key]
    now, end = (control.positions.index(each) for each in (moves.get(move.key, control.setting), move.end))
    return control.positions[now + int(np.sign(end - now) * np.ceil(abs(end - now) * min(share, 1)))]


def _enough(ranked: list[ControlMove], wanted: float, room: int) -> int:
    """How many of the ranked moves promise the wanted gain, leaving out those too weak to matter."""
    strong = [move.gain for move in ranked[:room] if move.gain > ranked[0].gain / 20]
    return next((n for n, total in enumerate(accumulate(strong), 1) if total >= wanted), len(strong))


def _bundles(
    network: ScaledNetwork, moves: Moves, ranked: list[ControlMove], wanted: float, max_moves: int
) -> Iterator[tuple[Moves, float]]:
    """Moves to try for loadability, with the gain that each promises: several at once first, if solves are slow."""
    size = _enough(ranked, 1.3 * wanted, max_moves - len(moves)) if network.is_slow else 1
    while size > 1:
        yield {move.key: move.end for move in ranked[:size]}, sum(move.gain for move in ranked[:size])
        size //= 3
    for place, move in enumerate(ranked):
        shares = (min(2 * wanted / move.gain, 1), 0.3) if move.gain and place < 6 else (1,)
        for to in dict.fromkeys(_part_way(network, moves, move, share) for share in shares):
            yield {move.key: to}, move.gain


def _trims(network: ScaledNetwork, moves: Moves, ranked: list[ControlMove], wanted_pu: float) -> Iterator[Moves]:
    """Moves to try for voltages."""
    ranked = [move for move in ranked if move.gain > 0]
    size = _enough(ranked, wanted_pu, 8) if network.is_slow else 1
    if size > 1:
        yield from ({each.key: _part_way(network, moves, each, share) for each in ranked[:size]} for share in (1, 0.3))
    for move in ranked:
        share = min(wanted_pu / move.gain, 1)
        shares = (share, share / 3) if network.is_slow else (share, 2 * share, share / 3)
        yield from ({move.key: to} for to in dict.fromkeys(_part_way(network, moves, move, each) for each in shares))
