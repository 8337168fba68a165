"""Weighted sums of the rows of a score matrix, whose columns are the language profiles."""

from pathlib import Path
from typing import Any

import numpy as np
from langdetect.detector_factory import PROFILES_DIRECTORY
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from corpuskit.jit import jit_compile

PROFILE_COUNT = len(list(Path(PROFILES_DIRECTORY).iterdir()))  # a compile-time constant
_PREFETCH_DISTANCE = 12  # rows; the rows of rare words are not in the CPU cache
_CACHE_LINE_FLOATS = 16


def sum_rows(
    matrix: np.ndarray, rows: np.ndarray, offsets: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted sums [groups, languages] of matrix[rows[offsets[i]:offsets[i + 1]]], and their maxima."""
    sums, maxima = np.zeros((len(offsets) - 1, PROFILE_COUNT), np.float32), np.empty(len(offsets) - 1, np.float32)
    assert matrix.shape[1] == PROFILE_COUNT
    _accumulate_rows(np.ascontiguousarray(matrix, np.float32), rows, offsets, weights, sums, maxima)
    return sums, maxima


def _generate_pointer(context: Any, builder: Any, array_type: Any, array: Any, row: Any, column: int = 0) -> Any:
    """Emit the address of `array[row, column]`."""
    row_start = builder.mul(row, row.type(PROFILE_COUNT))
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(data, [builder.add(row_start, row.type(column))])


@intrinsic
def _prefetch_row(typing_context: Any, matrix: Any, row: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: list[Any]) -> None:
        flags = [ir.IntType(32)(value) for value in (0, 3, 1)]  # for reading, into all cache levels, as data
        for column in (*range(0, PROFILE_COUNT, _CACHE_LINE_FLOATS), PROFILE_COUNT - 1):
            operands = [_generate_pointer(context, builder, matrix, arguments[0], arguments[1], column), *flags]
            function_type = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
            builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=function_type), operands)

    return types.void(matrix, types.intp), generate_code


@intrinsic
def _add_scaled_row(typing_context: Any, sums: Any, group: Any, matrix: Any, row: Any, weight: Any) -> Any:
    """Compute `sums[group] += weight * matrix[row]` with SIMD instructions, which numba omits for so short a loop."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: list[Any]) -> None:
        vector_type = ir.VectorType(ir.FloatType(), PROFILE_COUNT)
        pointers = [
            builder.bitcast(_generate_pointer(context, builder, *element), vector_type.as_pointer())
            for element in ((sums, *arguments[:2]), (matrix, *arguments[2:4]))
        ]
        scales = vector_type(None)
        for column in range(PROFILE_COUNT):
            scales = builder.insert_element(scales, arguments[4], ir.IntType(32)(column))
        total, values = (builder.load(pointer, align=4) for pointer in pointers)
        builder.store(builder.fadd(total, builder.fmul(scales, values)), pointers[0], align=4)

    return types.void(sums, types.intp, matrix, types.intp, types.float32), generate_code


@jit_compile(fastmath={"nnan", "nsz"})
def _accumulate_rows(
    matrix: np.ndarray, rows: np.ndarray, offsets: np.ndarray, weights: np.ndarray, sums: np.ndarray, maxima: np.ndarray
) -> None:
    for group in range(len(sums)):
        for index in range(offsets[group], offsets[group + 1]):
            _prefetch_row(matrix, rows[min(index + _PREFETCH_DISTANCE, len(rows) - 1)])  # type: ignore[call-arg]
            _add_scaled_row(sums, group, matrix, rows[index], weights[index])
        maximum = sums[group, 0]
        for column in range(sums.shape[1]):
            maximum = max(maximum, sums[group, column])
        maxima[group] = maximum
