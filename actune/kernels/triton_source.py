"""A formula's program as the source of one Triton kernel, which reads each input once."""

import textwrap

from actune.formulas.program import Program
from actune.kernels import triton_math
from actune.kernels.triton_math import Lines, Value

# A tensor is cut into lines of WIDTH adjacent values, and a tile is HEIGHT lines. In PLANES a line lies within one
# unit's run, and `run` is counted in lines. Otherwise a line crosses WIDTH units. Each instance of the kernel takes
# some `tiles` of one group of units, and leaves its own sums of the parameters' gradients.
_KERNEL = """\
def kernel(xs, grads, results, parameters, sums, lines, units, run, tiles,
           PLANES: tl.constexpr, HEIGHT: tl.constexpr, WIDTH: tl.constexpr):
    across = tl.arange(0, WIDTH)[None, :]
    if PLANES:
        share = tl.program_id(0) // units
        unit = tl.program_id(0) % units + tl.zeros([1, 1], tl.int32)
    else:
        groups = tl.cdiv(units, WIDTH)
        share = tl.program_id(0) // groups
        unit = tl.program_id(0) % groups * WIDTH + across
{before}
    for tile in range(tiles):
        line = (share * tiles + tile) * HEIGHT + tl.arange(0, HEIGHT)[:, None]
        if PLANES:
            place = ((line // run * units + unit) * run + line % run) * WIDTH + across
        else:
            place = line * units + unit
        inside = (line < lines) & (unit < units)
{each}
{after}
"""
_SUM = """\
total{place} = tl.sum(total{place}, 0, keep_dims=True)
if PLANES:
    total{place} = tl.sum(total{place}, 1, keep_dims=True)
tl.store(sums + (share * {arity} + {place}) * units + unit, total{place}, unit < units)"""


def _indented(lines: list[str], depth: int) -> str:
    return textwrap.indent("\n".join(lines), "    " * depth)


def source(program: Program) -> str:
    before, each, after = Lines("c"), Lines("v"), []
    parameters = [
        before.assign(f"tl.load(parameters + {place} * units + unit, unit < units)") for place in range(program.arity)
    ]
    coefficients = [Value(each, value.name) for value in program.coefficients(triton_math, parameters)]
    tensors = ["xs", "grads"] if program.backward else ["xs"]
    inputs = [each.assign(f"tl.load({tensor} + place, inside).to(tl.float32)") for tensor in tensors]
    result, *terms = program.elements(triton_math, inputs, coefficients)
    each.append(f"tl.store(results + place, {result.name}, inside)")
    for place, term in enumerate(terms):
        before.append(f"total{place} = tl.zeros([HEIGHT, WIDTH], tl.float32)")
        each.append(f"total{place} += tl.where(inside, {term.name}, 0.0)")
        after.append(_SUM.format(place=place, arity=program.arity))
    return _KERNEL.format(before=_indented(before, 1), each=_indented(each, 2), after=_indented(after, 1))
