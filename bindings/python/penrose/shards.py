"""The DRAM shard planner."""

from collections.abc import Sequence
from ctypes import byref, c_size_t, c_uint32
from dataclasses import dataclass
from typing import Any, NamedTuple

from ._native import Error, call, choice, unsigned
from ._structs import ShardOperand, ShardPiece, ShardRequest

COORDS = ("logical", "noc0", "noc1", "translated")
QUALITY_FIGURES = 5


@dataclass(frozen=True)
class Operand:
    """What each core streams: its own piece of the source, or if not `partitioned` its own copy of all of it."""

    bytes_per_core: int
    partitioned: bool = True
    base: int | None = None
    noc: int = 0


class Endpoint(NamedTuple):
    x: int
    y: int


@dataclass(frozen=True)
class Piece:
    bank: int
    endpoint: Endpoint
    address: int
    source_offset: int


@dataclass(frozen=True)
class Plan:
    pieces: list[list[Piece]]  # [operand][core]
    endpoints_used: int
    streams_sharing_a_row: int
    endpoints_sharing_a_row: int
    most_streams_on_a_bank: int
    fewest_streams_on_a_bank: int


def _operand(operand: Operand) -> Any:
    size, base = unsigned("bytes_per_core", operand.bytes_per_core, 64), unsigned("base", operand.base or 0, 64)
    return ShardOperand(size, operand.partitioned, operand.base is not None, base, unsigned("noc", operand.noc))


def plan(chip: Any, cores: int, operands: Sequence[Operand], coords: str, start: int, end: int | None) -> Plan:
    if not 0 < cores <= chip.columns * chip.rows:
        raise Error(f"a group has 1 to {chip.columns * chip.rows} cores, not {cores}", "range")
    described = (ShardOperand * len(operands))(*map(_operand, operands))
    limits = unsigned("start", start, 64), unsigned("end", end or 0, 64)
    request = ShardRequest(cores, described, len(operands), choice("coordinate system", coords, COORDS), *limits)
    found, quality = (ShardPiece * (cores * len(operands)))(), (c_uint32 * QUALITY_FIGURES)()
    call("pen_plan_shards", byref(chip), byref(request), found, c_size_t(len(found)), quality)
    pieces = [Piece(p.bank, Endpoint(*p.endpoint), p.address, p.source_offset) for p in found]
    return Plan([pieces[first : first + cores] for first in range(0, len(pieces), cores)], *quality)
