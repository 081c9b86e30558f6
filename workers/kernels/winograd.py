"""Winograd's F(4x4, 3x3) for channels-last images, as an LLVM module.

A 4x4 tile of a 3x3 convolution takes 36 products for each pair of channels, where the direct sum takes 144.
Each row and column is a polynomial product, evaluated at 0, +-P, +-Q and infinity.
Tiles are taken a block at a time, so that what lies between the steps stays in the cache. All sums are float32.
"""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from llvmlite import ir
from torch import Tensor

from actune.kernels.function import F32, I16, POINTER, Function, integer
from actune.kernels.lanes import Lanes

SIDE, POINTS = 4, 36
LANES = 16  # channels in a group
BLOCK = 16  # tiles
_TILE = (POINTS + 1) * LANES  # a tile's values for one group; the odd size spreads tiles over the cache's sets
GROUP = BLOCK * _TILE

_P, _Q = math.sqrt(0.5), math.sqrt(2)  # these round several times less than 1 and 2 do
_FINITE = (0, _P, -_P, _Q, -_Q)
# What each of a filter's three taps adds at each point.
TAPS = [[x**n / math.prod(x - other for other in _FINITE if other != x) for n in range(3)] for x in _FINITE]
TAPS += [[0, 0, 1]]

_CACHE_LINE = 64  # bytes

_Line = Sequence[Lanes]
_Turn = Callable[[ir.Value], None]


class _Matrix(NamedTuple):
    start: ir.Value
    down: int  # elements from one row to the next
    step: int = 0  # from one step of a product to the next
    across: int = 1


class Arguments(NamedTuple):
    """`out` = the convolution of `x`. `sums` += the filters' gradient, if `partner` were the gradient of `out`."""

    x: Tensor
    out: Tensor | None
    partner: Tensor | None
    filters: Tensor | None  # (points, output groups, inputs in whole groups, lanes)
    sums: Tensor | None  # (chunks, points, input groups, outputs in whole groups, lanes)
    scratch: Tensor  # (chunks, input and output groups, GROUP)
    zeros: Tensor  # what is read above and below an image: eight pixels or more
    spill: Tensor  # what is written there
    inputs: int  # channels
    outputs: int
    height: int
    width: int
    tiles: int  # in all the images
    chunk: int  # tiles in a chunk: whole blocks


def _from_patch(d: _Line) -> _Line:
    ends = [d[i] + d[i + 2] * -(_P**2 + _Q**2) + d[i + 4] for i in (0, 1)]
    pairs = [(d[4] + d[2] * -(other**2), d[3] + d[1] * -(other**2), x) for x, other in ((_P, _Q), (_Q, _P))]
    return [ends[0], *(even + odd * (sign * x) for even, odd, x in pairs for sign in (1, -1)), ends[1]]


def _to_tile(m: _Line) -> _Line:
    even, odd = (m[1] + m[2], m[3] + m[4]), (m[1] - m[2], m[3] - m[4])
    return [
        m[0] + even[0] + even[1],
        odd[0] * _P + odd[1] * _Q,
        even[0] * _P**2 + even[1] * _Q**2,
        odd[0] * _P**3 + (odd[1] * _Q**3 + m[5]),
    ]


def _from_tile(y: _Line) -> _Line:
    """The transpose of `_to_tile`."""
    pairs = [(y[0] + y[2] * x**2, y[1] + y[3] * x**2, x) for x in (_P, _Q)]
    return [y[0], *(even + odd * (sign * x) for even, odd, x in pairs for sign in (1, -1)), y[3]]


def _both_ways(change: Callable[[_Line], _Line], side: int, read: Callable[[int, int], Lanes]) -> Iterator[Lanes]:
    """`change` down each column and then along each row. The results come row by row."""
    columns = [change([read(row, column) for row in range(side)]) for column in range(side)]
    for row in zip(*columns, strict=True):
        yield from change(row)


class _Writer:
    def __init__(self, f: Function, element: ir.Type, rows: int) -> None:
        self.f, self.b, self.args, self.element, self.rows = f, f.builder, f.args, element, rows

    def sum(self, *terms: tuple[ir.Value, ir.Value | int]) -> ir.Value:
        total = integer(0)
        for value, factor in terms:
            total = self.b.add(total, self.b.mul(value, integer(factor) if isinstance(factor, int) else factor))
        return total

    def parts(self, count: ir.Value, size: int = LANES) -> ir.Value:
        return self.b.udiv(self.b.add(count, integer(size - 1)), integer(size))

    def given(self, address: ir.Value) -> ir.Value:
        return self.b.icmp_unsigned("!=", address, ir.Constant(POINTER, None))

    def count(self, stop: ir.Value | int, stride: int = 1) -> contextlib.AbstractContextManager[ir.Value]:
        return self.f.loop(integer(0), integer(stop) if isinstance(stop, int) else stop, integer(stride))

    def at(self, scratch: ir.Value, point: ir.Value, tile: ir.Value, channel: ir.Value) -> ir.Value:
        group, lane = self.b.udiv(channel, integer(LANES)), self.b.urem(channel, integer(LANES))
        return self.f.offset(scratch, self.sum((group, GROUP), (tile, _TILE), (point, LANES), (lane, 1)))

    def locate(self, tile: ir.Value) -> tuple[ir.Value, ir.Value, ir.Value]:
        """The row and column of a tile's corner, and the number of pixels before its row."""
        b, args = self.b, self.args
        down, across = self.parts(args.height, SIDE), self.parts(args.width, SIDE)
        strip = b.udiv(tile, across)
        top, left = self.sum((b.urem(strip, down), SIDE)), self.sum((b.urem(tile, across), SIDE))
        return top, left, b.mul(self.sum((b.udiv(strip, down), args.height), (top, 1)), args.width)

    @contextlib.contextmanager
    def tiles(
        self, first: ir.Value, images: ir.Value, channels: ir.Value, outside: ir.Value, scratch: ir.Value
    ) -> Iterator[tuple[Callable[[int, int], tuple[ir.Value, ir.Value, ir.Value, ir.Type]], ir.Value]]:
        """Loops over a block's tiles and groups. Gives how to load or store each pixel, and the tile's scratch."""
        f, b, args = self.f, self.b, self.args
        with self.count(BLOCK) as tile:
            top, left, above = self.locate(b.add(first, tile))
            height = b.select(b.icmp_signed("<", b.add(first, tile), args.tiles), args.height, integer(0))
            with self.count(channels, LANES) as channel:

                def pixel(row: int, column: int) -> tuple[ir.Value, ir.Value, ir.Value, ir.Type]:
                    start = self.sum((self.sum((above, 1), (left, 1), (args.width, row)), channels), (channel, 1))
                    in_rows = b.icmp_unsigned("<", b.add(top, integer(row)), height)
                    in_columns = b.icmp_unsigned("<", b.add(left, integer(column)), args.width)
                    return (
                        b.select(in_rows, f.offset(images, start, self.element), f.offset(outside, channels)),
                        self.sum((channels, column)),
                        f.first_lanes(b.select(in_columns, b.sub(channels, channel), integer(0))),
                        self.element,
                    )

                yield pixel, self.at(scratch, integer(0), tile, channel)

    def gather(self, first: ir.Value, images: ir.Value, channels: ir.Value, scratch: ir.Value, margin: int) -> None:
        """Transform each tile with its `margin` of one pixel, or without."""
        with self.tiles(first, images, channels, self.args.zeros, scratch) as (pixel, own):

            def read(row: int, column: int) -> Lanes:
                return self.f.load(*pixel(row - margin, column - margin))

            for point, value in enumerate(_both_ways(_from_patch if margin else _from_tile, SIDE + 2 * margin, read)):
                self.f.store(value, own, integer(point * LANES), None)

    def scatter(self, first: ir.Value, scratch: ir.Value) -> None:
        with self.tiles(first, self.args.out, self.args.outputs, self.args.spill, scratch) as (pixel, own):

            def read(row: int, column: int) -> Lanes:
                return self.f.load(own, integer((row * (SIDE + 2) + column) * LANES), None)

            for place, value in enumerate(_both_ways(_to_tile, SIDE + 2, read)):
                self.f.store(value, *pixel(*divmod(place, SIDE)))

    def fetcher(self, images: ir.Value, channels: ir.Value, first: ir.Value, turns: ir.Value) -> _Turn:
        """Brings a block's pixels into the cache, a share at each turn. Alone, the transforms would wait for them."""
        _, left, above = self.locate(first)
        start = self.f.offset(images, self.b.mul(self.sum((above, 1), (left, SIDE)), channels), self.element)
        share = self.b.udiv(self.sum((channels, BLOCK * SIDE**2)), turns)

        def fetch(turn: ir.Value) -> None:
            with self.count(share, _CACHE_LINE // (2 if self.element is I16 else 4)) as place:
                self.f.prefetch(self.f.offset(start, self.sum((turn, share), (place, 1)), self.element))

        return fetch

    def product(self, steps: ir.Value, left: _Matrix, right: _Matrix, out: _Matrix, adds: bool) -> None:
        """A few rows of a matrix product, in registers. Each step takes LANES rows of `right`."""
        f, zero = self.f, integer(0)
        totals = [f.variable() for _ in range(self.rows)]
        for row, total in enumerate(totals):
            f.store(f.load(out.start, integer(row * out.down), None) if adds else f.splat(F32(0)), total, zero, None)
        with self.count(steps) as step:
            factors, vectors = (f.offset(m.start, self.sum((step, m.step))) for m in (left, right))
            sums = [f.load(total, zero, None) for total in totals]
            for inner in range(LANES):
                vector = f.load(vectors, integer(inner * right.down), None)
                for row in range(self.rows):
                    factor = self.b.load(f.offset(factors, integer(row * left.down + inner * left.across)), typ=F32)
                    sums[row] += f.splat(factor) * vector
            for value, total in zip(sums, totals, strict=True):
                f.store(value, total, zero, None)
        for row, total in enumerate(totals):
            f.store(f.load(total, zero, None), out.start, integer(row * out.down), None)

    def filter(self, first: ir.Value, patches: ir.Value, tiles: ir.Value) -> None:
        b, args = self.b, self.args
        inputs, outputs = self.parts(args.inputs), self.parts(args.outputs)
        turns = self.sum((outputs, POINTS))
        fetchers = [
            self.fetcher(args.x, args.inputs, b.add(first, integer(BLOCK)), turns),
            self.fetcher(args.out, args.outputs, first, turns),
            self.fetcher(b.select(self.given(args.partner), args.partner, args.out), args.outputs, first, turns),
        ]
        with self.count(POINTS) as point, self.count(outputs) as group:
            turn = self.sum((point, outputs), (group, 1))
            for fetch in fetchers:
                fetch(turn)
            with self.count(BLOCK, self.rows) as tile:
                self.product(
                    inputs,
                    _Matrix(self.at(patches, point, tile, integer(0)), _TILE, GROUP),
                    _Matrix(self.f.offset(args.filters, self.sum((b.mul(turn, inputs), LANES**2))), LANES, LANES**2),
                    _Matrix(self.at(tiles, point, tile, self.sum((group, LANES))), _TILE),
                    adds=False,
                )

    def correlate(self, patches: ir.Value, tiles: ir.Value, sums: ir.Value) -> None:
        args, groups = self.args, self.parts(self.args.inputs)
        outputs = self.sum((self.parts(args.outputs), LANES))
        with self.count(POINTS) as point, self.count(groups) as group, self.count(args.outputs, self.rows) as output:
            start = self.sum((self.sum((point, groups), (group, 1)), outputs), (output, 1))
            self.product(
                integer(BLOCK // LANES),
                _Matrix(self.at(tiles, point, integer(0), output), 1, LANES * _TILE, _TILE),
                _Matrix(self.at(patches, point, integer(0), self.sum((group, LANES))), _TILE, LANES * _TILE),
                _Matrix(self.f.offset(sums, self.sum((start, LANES))), LANES),
                adds=True,
            )

    def write(self) -> None:
        f, b, args = self.f, self.b, self.args
        inputs, outputs = self.parts(args.inputs), self.parts(args.outputs)
        with f.chunks(args.tiles) as (chunk, start, end), f.loop(start, end, integer(BLOCK)) as first:
            patches = f.offset(args.scratch, self.sum((b.mul(chunk, b.add(inputs, outputs)), GROUP)))
            tiles = f.offset(patches, self.sum((inputs, GROUP)))
            self.gather(first, args.x, args.inputs, patches, margin=1)
            with b.if_then(self.given(args.out)):
                self.filter(first, patches, tiles)
                self.scatter(first, tiles)
            with b.if_then(self.given(args.partner)):
                self.gather(first, args.partner, args.outputs, tiles, margin=0)
                own = self.sum((b.mul(chunk, b.mul(inputs, outputs)), POINTS * LANES * LANES))
                self.correlate(patches, tiles, f.offset(args.sums, own))
        b.ret_void()


def write(bfloat16: bool, rows: int) -> str:
    """The text of a module with one function, `convolve`. `rows` vectors must fit in the processor's registers."""
    module = ir.Module("actune")
    _Writer(Function(module, "convolve", LANES, Arguments), I16 if bfloat16 else F32, rows).write()
    return str(module)
