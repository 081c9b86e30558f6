"""A CPU kernel's function as it is being written in LLVM, and the arguments that it takes.

Each kernel names its arguments in a NamedTuple of counts (`int`) and tensors. `pack` lays one out in memory.
"""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from torch import Tensor

from actune.kernels.lanes import Lanes, intrinsic

I16, I32, I64, F32, POINTER = ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType(), ir.PointerType()

type Packed = "ctypes.Array[ctypes.c_int64]"


def pack(arguments: tuple[Tensor | int | None, ...]) -> Packed:
    """64 bits each, after a count of the chunks handed out so far. The caller keeps the tensors alive."""
    values = [value.data_ptr() if isinstance(value, Tensor) else value or 0 for value in arguments]
    return (ctypes.c_int64 * (1 + len(values)))(0, *values)


def integer(value: int) -> ir.Constant:
    return ir.Constant(I64, value)


class Function:
    """A function being written, with counted loops and vector memory access."""

    def __init__(self, module: ir.Module, name: str, width: int, arguments: Any) -> None:
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), [POINTER]), name)
        self.builder = b = ir.IRBuilder(function.append_basic_block())
        self.width = width
        self.counter = function.args[0]
        self.args = arguments._make(
            b.load(self.offset(self.counter, integer(place), I64), typ=I64 if kind is int else POINTER)
            for place, kind in enumerate(arguments.__annotations__.values(), 1)
        )

    def offset(self, base: ir.Value, index: ir.Value, element: ir.Type = F32) -> ir.Value:
        return self.builder.gep(base, [index], source_etype=element)

    def variable(self, vectors: int = 1) -> ir.Value:
        """The address of room for some vectors, which LLVM keeps in registers if it can."""
        with self.builder.goto_entry_block():
            address = self.builder.alloca(ir.VectorType(F32, self.width * vectors))
        address.type = POINTER
        return address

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

    @contextlib.contextmanager
    def chunks(self, segments: ir.Value) -> Iterator[tuple[ir.Value, ir.Value, ir.Value]]:
        """A loop over the chunks that this thread takes: each one's number, first segment and end."""
        b = self.builder
        take, work, done = (b.append_basic_block() for _ in range(3))
        b.branch(take)
        b.position_at_end(take)
        chunk = b.atomic_rmw("add", self.counter, integer(1), "monotonic")
        first = b.mul(chunk, self.args.chunk)
        b.cbranch(b.icmp_signed("<", first, segments), work, done)
        b.position_at_end(work)
        yield chunk, first, self.least(b.add(first, self.args.chunk), segments)
        b.branch(take)
        b.position_at_end(done)

    def splat(self, scalar: ir.Value) -> Lanes:
        blank = ir.Constant(ir.VectorType(scalar.type, self.width), None)
        first = self.builder.insert_element(blank, scalar, I32(0))
        zeros = ir.Constant(ir.VectorType(I32, self.width), None)
        return Lanes(self.builder, self.builder.shuffle_vector(first, blank, zeros))

    def first_lanes(self, count: ir.Value) -> ir.Value:
        """A mask."""
        numbers = ir.Constant(ir.VectorType(I32, self.width), list(range(self.width)))
        return self.builder.icmp_signed("<", numbers, self.splat(self.builder.trunc(count, I32)).value)

    def vectors(self, count: ir.Value, body: Callable[[ir.Value, ir.Value | None], None]) -> None:
        """Run `body(index, mask)` over `count` elements. Only the last vector has a mask."""
        b = self.builder
        whole = b.and_(count, integer(-self.width))
        with self.loop(integer(0), whole, integer(self.width)) as index:
            body(index, None)
        with b.if_then(b.icmp_signed("<", whole, count)):
            body(whole, self.first_lanes(b.sub(count, whole)))

    def prefetch(self, address: ir.Value) -> None:
        """Into the second-level cache. Any address will do."""
        intrinsic(self.builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(2), I32(1))

    def load(self, base: ir.Value, index: ir.Value, mask: ir.Value | None, element: ir.Type = F32) -> Lanes:
        b, kind, address = self.builder, ir.VectorType(element, self.width), self.offset(base, index, element)
        if mask is None:
            loaded = Lanes(b, b.load(address, typ=kind, align=2))
        else:
            name = f"llvm.masked.load.v{self.width}{element.intrinsic_name}.p0"
            loaded = Lanes(b, intrinsic(b, name, kind, address, I32(2), mask, ir.Constant(kind, None)))
        return loaded if element is F32 else loaded.cast("zext", I32).emit("shl", 16).floats()

    def store(
        self,
        value: Lanes,
        base: ir.Value,
        index: ir.Value,
        mask: ir.Value | None,
        element: ir.Type = F32,
        exact: bool = False,
    ) -> None:
        """An `exact` value needs no rounding to fit the element."""
        if element is I16:  # bfloat16 is the upper half of a float32; round to nearest, ties to even
            nudge = 0 if exact else value.bits().emit("lshr", 16).emit("and_", 1).emit("add", 0x7FFF)
            value = value.bits().emit("add", nudge).emit("lshr", 16).cast("trunc", I16)
        address = self.offset(base, index, element)
        if mask is None:
            self.builder.store(value.value, address, align=2)
        else:
            name = f"llvm.masked.store.v{self.width}{element.intrinsic_name}.p0"
            intrinsic(self.builder, name, ir.VoidType(), value.value, address, I32(2), mask)
