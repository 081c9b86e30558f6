"""A pass over a whole tensor, as an LLVM module.

Its functions take a pointer to `Arguments`. `prepare` turns the parameters into a table of coefficients.
Then one of two sweeps makes a single pass over memory: `runs`, where a segment belongs to one unit, or
`slots`, where it holds one element of each slot. Any number of threads may run a sweep at once, each
taking the next chunk. Each chunk has its own gradient sums, so the thread count changes no result.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

from llvmlite import ir

from actune.kernels import lanes
from actune.kernels.lanes import Lanes, intrinsic
from actune.kernels.passes import Pass

I16, I32, I64, F32, POINTER = ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType(), ir.PointerType()


class Arguments(NamedTuple):
    """Addresses and counts, 64 bits each. Memory is swept in segments of `length` elements."""

    first: int  # the inputs
    second: int
    third: int
    out: int
    parameters: int  # float32 (parameters, units)
    table: int  # float32 scratch, in blocks of (coefficients, width)
    sums: int  # float32 zeros (chunks, sums, slots)
    size: int
    units: int
    slots: int  # units, repeated so that they fill whole vectors
    length: int
    chunk: int  # segments in a chunk
    taken: int = 0  # chunks handed out so far


class Variant(NamedTuple):
    work: Pass
    bfloat16: bool
    width: int  # lanes in a vector


def _int(value: int) -> ir.Constant:
    return ir.Constant(I64, value)


class _Function:
    """A function being written, with counted loops and vector memory access."""

    def __init__(self, module: ir.Module, name: str, width: int) -> None:
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), [POINTER]), name)
        self.builder = b = ir.IRBuilder(function.append_basic_block())
        self.width = width
        fields = [self.offset(function.args[0], _int(i), I64) for i in range(len(Arguments._fields))]
        self.counter = fields[-1]
        values = [b.load(field, typ=I64) for field in fields[:-1]]
        self.args: Arguments = Arguments(*(b.inttoptr(v, POINTER) for v in values[:7]), *values[7:])

    def offset(self, base: ir.Value, index: ir.Value, element: ir.Type = F32) -> ir.Value:
        return self.builder.gep(base, [index], source_etype=element)

    def least(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self.builder.select(self.builder.icmp_signed("<", a, b), a, b)

    @contextlib.contextmanager
    def loop(self, start: ir.Value, stop: ir.Value, stride: ir.Value) -> Iterator[ir.Value]:
        b = self.builder
        before, test, body, after = b.block, *(b.append_basic_block() for _ in range(3))
        b.branch(test)
        b.position_at_end(test)
        index = b.phi(I64)
        index.add_incoming(start, before)
        b.cbranch(b.icmp_signed("<", index, stop), body, after)
        b.position_at_end(body)
        yield index
        index.add_incoming(b.add(index, stride), b.block)
        b.branch(test)
        b.position_at_end(after)

    def splat(self, scalar: ir.Value) -> Lanes:
        blank = ir.Constant(ir.VectorType(scalar.type, self.width), None)
        first = self.builder.insert_element(blank, scalar, I32(0))
        zeros = ir.Constant(ir.VectorType(I32, self.width), None)
        return Lanes(self.builder, self.builder.shuffle_vector(first, blank, zeros))

    def lane_numbers(self) -> Lanes:
        return Lanes(self.builder, ir.Constant(ir.VectorType(I32, self.width), list(range(self.width))))

    def vectors(self, count: ir.Value, body: Callable[[ir.Value, ir.Value | None], None]) -> None:
        """Run `body(index, mask)` over `count` elements. Only the last vector has a mask."""
        b = self.builder
        whole = b.and_(count, _int(-self.width))
        with self.loop(_int(0), whole, _int(self.width)) as index:
            body(index, None)
        with b.if_then(b.icmp_signed("<", whole, count)):
            left = self.splat(b.trunc(b.sub(count, whole), I32))
            body(whole, b.icmp_signed("<", self.lane_numbers().value, left.value))

    def load(self, base: ir.Value, index: ir.Value, mask: ir.Value | None, element: ir.Type = F32) -> Lanes:
        b, kind, address = self.builder, ir.VectorType(element, self.width), self.offset(base, index, element)
        if mask is None:
            loaded = Lanes(b, b.load(address, typ=kind, align=2))
        else:
            name = f"llvm.masked.load.v{self.width}{element.intrinsic_name}.p0"
            loaded = Lanes(b, intrinsic(b, name, kind, address, I32(2), mask, ir.Constant(kind, None)))
        return loaded if element is F32 else loaded.cast("zext", I32).emit("shl", 16).floats()

    def store(
        self, value: Lanes, base: ir.Value, index: ir.Value, mask: ir.Value | None, element: ir.Type = F32
    ) -> None:
        if element is I16:  # bfloat16 is the upper half of a float32; round to nearest, ties to even
            nudge = value.bits().emit("lshr", 16).emit("and_", 1).emit("add", 0x7FFF)
            value = value.bits().emit("add", nudge).emit("lshr", 16).cast("trunc", I16)
        address = self.offset(base, index, element)
        if mask is None:
            self.builder.store(value.value, address, align=2)
        else:
            name = f"llvm.masked.store.v{self.width}{element.intrinsic_name}.p0"
            intrinsic(self.builder, name, ir.VoidType(), value.value, address, I32(2), mask)


def _write_prepare(f: _Function, variant: Variant) -> int:
    """Returns the number of coefficients that a unit has."""
    b, args, count = f.builder, f.args, variant.work.counts.parameters
    staged = b.alloca(ir.VectorType(F32, f.width * max(count, 1)))
    staged.type = POINTER
    with f.loop(_int(0), args.slots, _int(f.width)) as slot:
        with f.loop(_int(0), _int(f.width), _int(1)) as lane:
            unit = b.urem(b.add(slot, lane), args.units)
            for i in range(count):
                source = f.offset(args.parameters, b.add(b.mul(args.units, _int(i)), unit))
                b.store(b.load(source, typ=F32), f.offset(staged, b.add(lane, _int(i * f.width))))
        parameters = [f.load(staged, _int(i * f.width), None) for i in range(count)]
        coefficients = variant.work.coefficients(lanes, parameters)
        block = f.offset(args.table, b.mul(slot, _int(len(coefficients))))
        for i, coefficient in enumerate(coefficients):
            f.store(coefficient, block, _int(i * f.width), None)
    b.ret_void()
    return len(coefficients)


def _write_segment(
    f: _Function, variant: Variant, uniform: bool, count: int, segment: ir.Value, sums: ir.Value
) -> None:
    b, args, work = f.builder, f.args, variant.work
    element = I16 if variant.bfloat16 else F32
    start = b.mul(segment, args.length)
    rows = [f.offset(sums, b.mul(args.slots, _int(i))) for i in range(work.counts.sums)]
    if uniform:
        unit = b.urem(segment, args.units)
        lane = b.and_(unit, _int(f.width - 1))
        column = f.offset(args.table, b.add(b.mul(b.sub(unit, lane), _int(count)), lane))
        shared = [f.splat(b.load(f.offset(column, _int(i * f.width)), typ=F32)) for i in range(count)]
        with b.goto_entry_block():
            totals = [b.alloca(shared[0].value.type) for _ in rows]
        for total in totals:
            total.type = POINTER
            f.store(shared[0].like(0.0), total, _int(0), None)

    def body(index: ir.Value, mask: ir.Value | None) -> None:
        if uniform:
            coefficients = shared
        else:
            block = f.offset(args.table, b.mul(index, _int(count)))
            coefficients = [f.load(block, _int(i * f.width), None) for i in range(count)]
        place = b.add(start, index)
        inputs = [f.load(base, place, mask, element) for base in args[: work.counts.inputs]]
        value, terms = work.element(lanes, inputs, coefficients)
        for i, term in enumerate(terms):
            target = (totals[i], _int(0)) if uniform else (rows[i], index)
            if uniform and mask is not None:  # a masked access would keep the total out of registers
                f.store(f.load(*target, None) + lanes.where(Lanes(b, mask), term, 0.0), *target, None)
            else:
                f.store(f.load(*target, mask) + term, *target, mask)
        if value is not None:
            f.store(value, args.out, place, mask, element)

    f.vectors(f.least(args.length, b.sub(args.size, start)), body)
    if uniform:
        for row, total in zip(rows, totals, strict=True):
            address, vector = f.offset(row, unit), f.load(total, _int(0), None).value
            name = f"llvm.vector.reduce.fadd.v{f.width}f32"
            reduced = intrinsic(b, name, F32, b.load(address, typ=F32), vector)
            reduced.fastmath.add("reassoc")
            b.store(reduced, address)


def _write_sweep(f: _Function, variant: Variant, uniform: bool, count: int) -> None:
    b, args = f.builder, f.args
    segments = b.udiv(b.add(args.size, b.sub(args.length, _int(1))), args.length)
    take, work, done = (b.append_basic_block() for _ in range(3))
    b.branch(take)
    b.position_at_end(take)
    chunk = b.atomic_rmw("add", f.counter, _int(1), "monotonic")
    first = b.mul(chunk, args.chunk)
    b.cbranch(b.icmp_signed("<", first, segments), work, done)
    b.position_at_end(work)
    sums = f.offset(args.sums, b.mul(chunk, b.mul(args.slots, _int(variant.work.counts.sums))))
    with f.loop(first, f.least(b.add(first, args.chunk), segments), _int(1)) as segment:
        _write_segment(f, variant, uniform, count, segment, sums)
    b.branch(take)
    b.position_at_end(done)
    b.ret_void()


def write(variant: Variant) -> tuple[str, int]:
    """The module's text, and the number of table entries that a slot needs."""
    module = ir.Module("actune")
    count = _write_prepare(_Function(module, "prepare", variant.width), variant)
    for name in ("runs", "slots"):
        _write_sweep(_Function(module, name, variant.width), variant, name == "runs", count)
    return str(module), count
