"""A pass over a whole tensor, as an LLVM module.

Its functions take a pointer to `Arguments`. `prepare` turns the parameters into a table of coefficients.
Then `sweep` makes a single pass over memory. Any number of threads may run it at once, each taking the next
chunk. Each chunk has its own gradient sums, so the thread count changes no result.
"""

from typing import NamedTuple

from llvmlite import ir
from torch import Tensor

from actune.kernels import lanes
from actune.kernels.function import F32, I16, Function, integer
from actune.kernels.lanes import Lanes, intrinsic
from actune.kernels.passes import Pass


class Arguments(NamedTuple):
    """Memory is swept in segments of `length` elements."""

    first: Tensor  # the inputs
    second: Tensor
    third: Tensor
    out: Tensor
    parameters: Tensor  # float32 (parameters, units)
    table: Tensor  # float32 scratch, in blocks of (coefficients, width)
    sums: Tensor  # float32 zeros (chunks, sums, slots)
    size: int
    units: int
    slots: int  # units, repeated so that they fill whole vectors
    length: int
    chunk: int  # segments in a chunk


class Variant(NamedTuple):
    work: Pass
    bfloat16: bool
    width: int  # lanes in a vector
    uniform: bool  # a segment belongs to one unit; otherwise it holds one element of each slot


def _write_prepare(f: Function, variant: Variant) -> int:
    """Returns the number of coefficients that a unit has."""
    b, args, count = f.builder, f.args, variant.work.counts.parameters
    staged = f.variable(max(count, 1))
    with f.loop(integer(0), args.slots, integer(f.width)) as slot:
        with f.loop(integer(0), integer(f.width), integer(1)) as lane:
            unit = b.urem(b.add(slot, lane), args.units)
            for i in range(count):
                source = f.offset(args.parameters, b.add(b.mul(args.units, integer(i)), unit))
                b.store(b.load(source, typ=F32), f.offset(staged, b.add(lane, integer(i * f.width))))
        parameters = [f.load(staged, integer(i * f.width), None) for i in range(count)]
        coefficients = variant.work.coefficients(lanes, parameters)
        block = f.offset(args.table, b.mul(slot, integer(len(coefficients))))
        for i, coefficient in enumerate(coefficients):
            f.store(coefficient, block, integer(i * f.width), None)
    b.ret_void()
    return len(coefficients)


def _write_segment(f: Function, variant: Variant, count: int, segment: ir.Value, sums: ir.Value) -> None:
    b, args, work, uniform = f.builder, f.args, variant.work, variant.uniform
    element = I16 if variant.bfloat16 else F32
    start = b.mul(segment, args.length)
    rows = [f.offset(sums, b.mul(args.slots, integer(i))) for i in range(work.counts.sums)]
    if uniform:
        unit = b.urem(segment, args.units)
        lane = b.and_(unit, integer(f.width - 1))
        column = f.offset(args.table, b.add(b.mul(b.sub(unit, lane), integer(count)), lane))
        shared = [f.splat(b.load(f.offset(column, integer(i * f.width)), typ=F32)) for i in range(count)]
        totals = [f.variable() for _ in rows]
        for total in totals:
            f.store(f.splat(F32(0.0)), total, integer(0), None)

    def body(index: ir.Value, mask: ir.Value | None) -> None:
        if uniform:
            coefficients = shared
        else:
            block = f.offset(args.table, b.mul(index, integer(count)))
            coefficients = [f.load(block, integer(i * f.width), None) for i in range(count)]
        place = b.add(start, index)
        inputs = [f.load(base, place, mask, element) for base in args[: work.counts.inputs]]
        value, terms = work.element(lanes, inputs, coefficients)
        for i, term in enumerate(terms):
            target = (totals[i], integer(0)) if uniform else (rows[i], index)
            if uniform and mask is not None:  # a masked access would keep the total out of registers
                f.store(f.load(*target, None) + lanes.where(Lanes(b, mask), term, 0.0), *target, None)
            else:
                f.store(f.load(*target, mask) + term, *target, mask)
        if value is not None:
            f.store(value, args.out, place, mask, element)

    f.vectors(f.least(args.length, b.sub(args.size, start)), body)
    if uniform:
        for row, total in zip(rows, totals, strict=True):
            address, vector = f.offset(row, unit), f.load(total, integer(0), None).value
            name = f"llvm.vector.reduce.fadd.v{f.width}f32"
            reduced = intrinsic(b, name, F32, b.load(address, typ=F32), vector)
            reduced.fastmath.add("reassoc")
            b.store(reduced, address)


def _write_sweep(f: Function, variant: Variant, count: int) -> None:
    b, args = f.builder, f.args
    segments = b.udiv(b.add(args.size, b.sub(args.length, integer(1))), args.length)
    with f.chunks(segments) as (chunk, first, end):
        sums = f.offset(args.sums, b.mul(chunk, b.mul(args.slots, integer(variant.work.counts.sums))))
        with f.loop(first, end, integer(1)) as segment:
            _write_segment(f, variant, count, segment, sums)
    b.ret_void()


def write(variant: Variant) -> tuple[str, int]:
    """The module's text, and the number of table entries that a slot needs."""
    module = ir.Module("actune")
    count = _write_prepare(Function(module, "prepare", variant.width, Arguments), variant)
    _write_sweep(Function(module, "sweep", variant.width, Arguments), variant, count)
    return str(module), count
