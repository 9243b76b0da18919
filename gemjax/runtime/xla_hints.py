"""Compiler hints: where XLA fuses operations on a CPU, how dense layers multiply, and the phase names in a profile.

The hints apply only inside `compile_with_hints`, which builds gemjax's own training and evaluation programs. Anywhere
else each function here is the plain operation that its docstring gives, so modules and agents support every jax
transformation and float64.
"""

import functools
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental import io_callback
from jax.experimental.buffer_callback import buffer_callback

from gemjax.runtime.backend import force_single_precision, is_cpu_backend
from gemjax.runtime.types import PyTree

logger = logging.getLogger("gemjax")

PHASE_SCOPE_PREFIX = "phase_"
"""Distinguishes the scopes of `annotate_phase` from other named scopes in a compiled program."""

ACCELERATOR_UNROLL_FACTOR = 4

MAX_FUSED_REDUCTION_LENGTH = 24
"""The longest axis that is reduced in one operation on a CPU. XLA would split a longer reduction itself."""

CPU_COMPILER_OPTIONS: dict[str, str | int] = {
    "xla_disable_hlo_passes": "cse_barrier_expander",  # this pass would remove the barriers of `add_barrier`
    # By default XLA also delegates reductions to YNNPACK, which is many times slower on axes as short as gemjax's.
    # Those fusions also compute 8-bit integer operations in a wider type, without wrap-around or truncation.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}

# User contexts are part of jit's cache key, so a trace that was made with hints is never reused without them.
hints_context = jax.make_user_context(False)
"""Whether the hints apply to the code that is being traced."""

product_dtype_context = jax.make_user_context("float32")
"""The dtype to which `apply_affine` rounds the operands of its matrix products."""

type Tape = tuple[Array, ...] | None
"""The arrays `[..., inputs]` and `[..., outputs]` of `create_taped_matmul`, or None outside a hinted program."""


class HintedProgram(Protocol):
    """A jitted function from `compile_with_hints`, with the ahead-of-time methods of `jax.jit`."""

    def __call__(self, *args: Any, **kwargs: Any) -> PyTree:
        """Run the program, compiling it first if necessary.

        Args:
            *args: The function's positional arguments.
            **kwargs: Its keyword arguments.
        """

    def trace(self, *args: Any, **kwargs: Any) -> jax.stages.Traced:
        """Trace the program without lowering it.

        Args:
            *args: The function's positional arguments.
            **kwargs: Its keyword arguments.
        """

    def lower(self, *args: Any, **kwargs: Any) -> jax.stages.Lowered:
        """Lower the program without compiling it.

        Args:
            *args: The function's positional arguments.
            **kwargs: Its keyword arguments.
        """

    def eval_shape(self, *args: Any, **kwargs: Any) -> PyTree:
        """Return the shapes and dtypes of the program's outputs.

        Args:
            *args: The function's positional arguments.
            **kwargs: Its keyword arguments.
        """


class PhaseScope(Protocol):
    """A named scope from `annotate_phase`, which is both a context manager and a decorator."""

    def __enter__(self) -> object: ...

    def __exit__(self, *args: Any) -> None: ...

    def __call__[Function: Callable[..., object]](self, function: Function, /) -> Function:
        """Return `function`, wrapped so that it is traced inside the scope.

        Args:
            function: The function to decorate.
        """


def _enable_hints[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    """Return `function`, wrapped so that it is traced with the hints on.

    The helpers of a custom gradient rule need this too, because jax may trace the rule after the program's body.
    """

    @functools.wraps(function)
    def call_with_hints(*args: Any) -> Result:
        with hints_context(True):
            return function(*args)

    return call_with_hints


def _has_cpu_hints() -> bool:
    """Return whether the code that is being traced belongs to a hinted program for a CPU."""
    return hints_context.value and is_cpu_backend()


def compile_with_hints(
    function: Callable[..., PyTree], is_fully_optimised: bool = False, **jit_options: Any
) -> HintedProgram:
    """Apply `jax.jit` in float32, with the hints on and with compiler options that suit many small operations.

    The compiler options apply only on a CPU. An option that the user has set in `XLA_FLAGS` is not overridden, and one
    that this jaxlib rejects is omitted.

    Args:
        function: The function to compile. It receives only positional arguments.
        is_fully_optimised: Whether to keep LLVM's default optimisation level. Otherwise level 1 is used, which compiles
            in half the time, and at which most programs run no slower.
        **jit_options: Keyword arguments for `jax.jit`.

    Returns:
        The jitted function.
    """
    compiler_options = _select_cpu_options(is_fully_optimised) if is_cpu_backend() else None
    jitted = jax.jit(_enable_hints(function), compiler_options=compiler_options, **jit_options)
    program: Any = force_single_precision(jitted)  # a plain function, to which the methods are attached below
    program.trace = force_single_precision(jitted.trace)
    program.lower = force_single_precision(jitted.lower)
    program.eval_shape = force_single_precision(jitted.eval_shape)
    return program


def _select_cpu_options(is_fully_optimised: bool) -> dict[str, str | int]:
    """Return the compiler options for a CPU that this jaxlib accepts and `XLA_FLAGS` does not set."""
    options = dict(CPU_COMPILER_OPTIONS)
    if not is_fully_optimised:
        options["xla_backend_optimization_level"] = 1
    user_flags = os.environ.get("XLA_FLAGS", "")
    unset_options = {name: value for name, value in options.items() if f"--{name}=" not in user_flags}
    return select_supported_options(unset_options)


def select_supported_options(options: Mapping[str, str | int]) -> dict[str, str | int]:
    """Filter compiler options by whether this jaxlib accepts them.

    The options are internal to XLA, so any release may remove one.

    Args:
        options: The value of each XLA option, by name.

    Returns:
        The accepted options.
    """
    return {name: value for name, value in options.items() if _is_supported_option(name, value)}


@functools.cache
def _is_supported_option(name: str, value: str | int) -> bool:
    """Return whether an empty program compiles with the option. jaxlib has no public list of options or values."""
    try:
        jax.jit(lambda: ()).lower().compile({name: value})
    except jax.errors.JaxRuntimeError as error:
        logger.debug("Omitting the compiler option %s=%s: %s", name, value, error)
        return False
    return True


def annotate_phase(name: str) -> PhaseScope:
    """Assign operations to a phase in the output of `gemjax train --profile`.

    Args:
        name: The name of the phase, in letters, digits and underscores.

    Returns:
        A context manager or decorator. The operations that are traced inside it belong to the phase.
    """
    return jax.named_scope(PHASE_SCOPE_PREFIX + name)


def add_barrier[Tree](tree: Tree) -> Tree:
    """Make a CPU compute each array, and its gradient, once and with vector instructions.

    XLA fuses cheap operations into their consumers. If a consumer is a concatenation, a transpose or a gather, the
    whole fused chain runs one element at a time, and is recomputed for each consumer.

    Args:
        tree: A pytree of arrays.

    Returns:
        The same values.
    """
    if not _has_cpu_hints():
        return tree
    return jax.tree.map(jax.lax.optimization_barrier, tree)


def get_unroll_factor() -> int:
    """Return the `unroll` argument for a scan with a small body.

    An accelerator launches kernels on each iteration, and unrolling lets it fuse those of consecutive iterations.
    """
    return ACCELERATOR_UNROLL_FACTOR if hints_context.value and not is_cpu_backend() else 1


def gather_columns(array: Array, column_indices: Array) -> Array:
    """Compute `array[:, column_indices]` as a gather along the flattened first two axes.

    With plain indexing, XLA would gather with the column axis first and then transpose the result.

    Args:
        array: The values `[rows, columns, ...]`.
        column_indices: The columns to select `[n]`. They are not checked, and must be in bounds.

    Returns:
        The selected values `[rows, n, ...]`.
    """
    row_count, column_count, *item_shape = array.shape
    flat_indices = jnp.arange(row_count)[:, None] * column_count + column_indices
    flat_array = array.reshape(row_count * column_count, *item_shape)
    return flat_array.at[flat_indices].get(mode="promise_in_bounds")


def concatenate_arrays(arrays: Sequence[Array], axis: int = -1) -> Array:
    """Compute `jnp.concatenate` as plain copies, which a CPU does not fuse with neighbouring operations.

    Args:
        arrays: Arrays whose shapes differ only along `axis`.
        axis: The axis along which they are joined.

    Returns:
        The concatenated array.
    """
    return add_barrier(jnp.concatenate(add_barrier(list(arrays)), axis))


def reduce_max(array: Array, axis: int) -> Array:
    """Compute `array.max(axis)`.

    XLA writes its whole input to memory before it reduces a long axis. On a CPU the axis is therefore reduced in
    segments of `MAX_FUSED_REDUCTION_LENGTH`, each of which fuses with the operations that compute it.

    Args:
        array: The values.
        axis: The axis to reduce.

    Returns:
        The maxima, without `axis`.
    """
    if not _has_cpu_hints():
        return array.max(axis)
    split_indices = list(range(MAX_FUSED_REDUCTION_LENGTH, array.shape[axis], MAX_FUSED_REDUCTION_LENGTH))
    segment_maxima = (segment.max(axis) for segment in jnp.split(array, split_indices, axis))
    return add_barrier(functools.reduce(jnp.maximum, segment_maxima))


def call_host_function(function: Callable[..., PyTree], result_shapes: PyTree, *args: PyTree) -> PyTree:
    """Call a Python function from a compiled program, as `io_callback` does.

    On a CPU the function receives the program's own buffers, which avoids creating a jax array for each argument.

    Args:
        function: The function to call. Its arguments may be valid only until it returns.
        result_shapes: A pytree with the shape and dtype of each result.
        *args: The arguments of `function`, as pytrees of arrays.

    Returns:
        The function's results, with the structure of `result_shapes`.
    """
    if not _has_cpu_hints():
        return io_callback(function, result_shapes, *args)

    def write_results(_context: object, result_buffers: PyTree, *argument_buffers: PyTree) -> None:
        results = function(*argument_buffers)
        jax.tree.map(lambda buffer, result: np.copyto(np.asarray(buffer), result), result_buffers, results)

    return buffer_callback(write_results, result_shapes, has_side_effect=True)(*args)


def apply_affine(inputs: Array, kernel: Array, bias: Array) -> Array:
    """Compute `inputs @ kernel + bias`, with a custom gradient that is faster on a CPU.

    In a hinted program, the operands of each product are rounded to the dtype in `product_dtype_context`, and the
    product is accumulated in float32.

    Args:
        inputs: The inputs `[..., inputs]`.
        kernel: The weights `[inputs, outputs]`.
        bias: The biases `[outputs]`.

    Returns:
        The outputs `[..., outputs]`.
    """
    if not hints_context.value:
        return inputs @ kernel + bias
    return _compute_affine(product_dtype_context.value, inputs, kernel, bias)


def _multiply_matrices(dtype: str, left: Array, right: Array) -> Array:
    """Return `left @ right` in float32, after rounding both operands to `dtype`."""
    return jnp.matmul(left.astype(dtype), right.astype(dtype), preferred_element_type=jnp.float32)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _compute_affine(dtype: str, inputs: Array, kernel: Array, bias: Array) -> Array:
    return _multiply_matrices(dtype, inputs, kernel) + bias


def _compute_affine_forward(dtype: str, inputs: Array, kernel: Array, bias: Array) -> tuple[Array, tuple[Array, Array]]:
    """Return the outputs, and the residuals for `_compute_affine_gradients`."""
    return _compute_affine(dtype, inputs, kernel, bias), (inputs, kernel)


def _compute_affine_gradients(
    dtype: str, residuals: tuple[Array, Array], output_gradient: Array
) -> tuple[Array, Array, Array]:
    """Return the gradients with respect to the inputs, the kernel and the bias."""
    inputs, kernel = residuals
    input_rows = _flatten_leading_axes(inputs)
    gradient_rows = _flatten_leading_axes(output_gradient)
    input_gradient = _multiply_matrices(dtype, gradient_rows, kernel.T).reshape(inputs.shape)
    kernel_gradient = _sum_outer_products(dtype, input_rows, gradient_rows)
    bias_gradient = _sum_rows(dtype, gradient_rows)
    return input_gradient, kernel_gradient, bias_gradient


_compute_affine.defvjp(_compute_affine_forward, _compute_affine_gradients)


@_enable_hints
def _flatten_leading_axes(array: Array) -> Array:
    """Return `array` `[..., n]` as a matrix `[rows, n]`."""
    return add_barrier(array.reshape(-1, array.shape[-1]))


@_enable_hints
def _sum_outer_products(dtype: str, left: Array, right: Array) -> Array:
    """Return `left.T @ right`. XLA copies the operand that it transposes, so the smaller one is transposed."""
    if left.size <= right.size:
        return _multiply_matrices(dtype, add_barrier(left.T), right)
    return add_barrier(_multiply_matrices(dtype, add_barrier(right.T), left)).T


@_enable_hints
def _sum_rows(dtype: str, rows: Array) -> Array:
    """Return `rows.sum(0)`, computed as a matrix product, which is faster than a reduction."""
    ones = add_barrier(jnp.ones((2, len(rows))))
    return _multiply_matrices(dtype, ones, rows)[0]


def broadcast_vector(vector: Array, leading_shape: tuple[int, ...]) -> Array:
    """Repeat a vector along new leading axes, with a custom gradient that is faster on a CPU.

    Args:
        vector: The values `[n]`.
        leading_shape: The sizes of the new axes.

    Returns:
        The repeated values `[*leading_shape, n]`.
    """

    def repeat_vector(vector: Array) -> Array:
        return jnp.broadcast_to(vector, (*leading_shape, len(vector)))

    def compute_gradient(_residuals: None, output_gradient: Array) -> tuple[Array]:
        return (_sum_rows("float32", _flatten_leading_axes(output_gradient)),)

    if not _has_cpu_hints():
        return repeat_vector(vector)
    repeat_with_custom_gradient = jax.custom_vjp(repeat_vector)
    repeat_with_custom_gradient.defvjp(lambda vector: (repeat_vector(vector), None), compute_gradient)
    return repeat_with_custom_gradient(vector)


def create_taped_matmul(kernel: Array, leading_shape: tuple[int, ...]) -> tuple[Callable[[Array, Tape], Array], Tape]:
    """Create a replacement for `inputs @ kernel` in a scan, whose kernel gradient is computed after the scan.

    The scan takes the tape as an additional input, and never reads its values. In the backward pass, the tape's
    gradient collects each iteration's inputs and output gradient. The kernel's gradient is then one large product after
    the scan, instead of a small product on every iteration.

    Args:
        kernel: The weights `[inputs, outputs]`.
        leading_shape: The leading axes of all iterations' inputs, stacked: for example `[T, B]`.

    Returns:
        A function `multiply(inputs, tape_slice)` to call once on each iteration, and the tape to scan over. The tape's
        arrays have the leading axes `leading_shape`. Outside a hinted program the tape is None.
    """
    if not hints_context.value:
        return lambda inputs, tape_slice: inputs @ kernel, None

    def create_zeros(kernel: Array) -> tuple[Array, ...]:
        return tuple(jnp.zeros((*leading_shape, size)) for size in kernel.shape)

    def compute_kernel_gradient(_residuals: None, tape_gradient: tuple[Array, ...]) -> tuple[Array]:
        inputs, output_gradient = tape_gradient
        return (_sum_outer_products("float32", _flatten_leading_axes(inputs), _flatten_leading_axes(output_gradient)),)

    create_tape = jax.custom_vjp(create_zeros)
    create_tape.defvjp(lambda kernel: (create_zeros(kernel), None), compute_kernel_gradient)
    constant_kernel = jax.lax.stop_gradient(kernel)
    multiply = functools.partial(_multiply_with_tape, constant_kernel, add_barrier(constant_kernel.T))
    return multiply, create_tape(kernel)


@jax.custom_vjp
def _multiply_with_tape(kernel: Array, transposed_kernel: Array, inputs: Array, tape_slice: Tape) -> Array:
    """Return `inputs @ kernel`. Only the gradient rule involves `transposed_kernel` and `tape_slice`."""
    return inputs @ kernel


def _multiply_with_tape_forward(
    kernel: Array, transposed_kernel: Array, inputs: Array, tape_slice: Tape
) -> tuple[Array, tuple[Array, Array]]:
    """Return the product, and the residuals for `_multiply_with_tape_backward`."""
    return inputs @ kernel, (transposed_kernel, inputs)


def _multiply_with_tape_backward(
    residuals: tuple[Array, Array], output_gradient: Array
) -> tuple[None, None, Array, Tape]:
    """Return the gradient of the inputs and, as the tape's gradient, the two factors of the kernel's gradient."""
    transposed_kernel, inputs = residuals
    return None, None, output_gradient @ transposed_kernel, (inputs, output_gradient)


_multiply_with_tape.defvjp(_multiply_with_tape_forward, _multiply_with_tape_backward)
