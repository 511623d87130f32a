"""A mypy plugin that shortens overload resolution for numpy arithmetic on arrays of unspecified dtype.

numpy declares up to 80 overloads for a ufunc or an operator. A plain `np.ndarray` matches nearly all of them, so mypy
tries each, and infers the arguments again for each. Time and memory then grow exponentially with the nesting of an
expression, although the outcome is known: the call is valid, and its result is an array of unspecified dtype.

The plugin states that outcome in one signature. A call with any other operand, with a keyword argument or with a wrong
argument count is checked against numpy's own overloads.
"""

import re
from typing import NamedTuple

from mypy.nodes import ARG_POS, CallExpr
from mypy.plugin import Plugin
from mypy.types import AnyType, Instance, Type, TypeOfAny, get_proper_type

ARRAY_NAME = "numpy.ndarray"
NUMBER_NAMES = ("builtins.int", "builtins.float")
ANY_TYPE = AnyType(TypeOfAny.special_form)

OPERATOR_PATTERN = re.compile(r"numpy\.ndarray\.__r?(add|sub|mul|truediv|floordiv|mod|pow)__")
# The classes of ufuncs with one output, except those whose result is always boolean. The group is the input count.
UFUNC_PATTERN = re.compile(r"numpy\._core\.umath\._ufunc_([12])1_(?!cmp|logical|\w*_bo?\.)\w+\.__call__")


class _Resolution(NamedTuple):
    first_overload_line: int
    result_type: Type | None  # None if numpy's overloads decide


class NumpyPlugin(Plugin):
    def __init__(self, options):
        super().__init__(options)
        self._resolutions = {}  # by expression and method

    def get_method_signature_hook(self, fullname):
        if OPERATOR_PATTERN.fullmatch(fullname):
            return lambda context: self._simplify_overload(context, argument_count=1)
        if match := UFUNC_PATTERN.fullmatch(fullname):
            return lambda context: self._simplify_overload(context, argument_count=int(match[1]))
        return None

    def _simplify_overload(self, context, argument_count):
        """mypy calls this for each overload in turn. The first becomes the only one that accepts the arguments."""
        signature = context.default_signature
        key = (context.context, signature.name)
        resolution = self._resolutions.get(key)
        is_first_overload = resolution is None or resolution.first_overload_line == signature.line
        if is_first_overload:
            resolution = _Resolution(signature.line, _infer_result_type(context, argument_count))
            self._resolutions[key] = resolution
        if resolution.result_type is None:
            return signature
        parameter_count = argument_count if is_first_overload else 0
        return signature.copy_modified(
            arg_types=[ANY_TYPE] * parameter_count,
            arg_kinds=[ARG_POS] * parameter_count,
            arg_names=[None] * parameter_count,
            ret_type=resolution.result_type,
            variables=(),
            unpack_kwargs=False,
        )


def _infer_result_type(context, argument_count):
    if isinstance(context.context, CallExpr) and context.context.arg_kinds != [ARG_POS] * argument_count:
        return None
    operands = [get_proper_type(context.api.get_expression_type(arg)) for args in context.args for arg in args]
    if _is_instance_of(context.type, ARRAY_NAME):
        operands.append(context.type)
    if not any(map(_has_unspecified_dtype, operands)) or not all(map(_is_numeric, operands)):
        return None
    arrays = [operand for operand in operands if _is_instance_of(operand, ARRAY_NAME)]
    return arrays[0].copy_modified(args=[ANY_TYPE, ANY_TYPE]) if arrays else ANY_TYPE


def _is_instance_of(operand, *class_names):
    return isinstance(operand, Instance) and operand.type.fullname in class_names


def _is_numeric(operand):
    return isinstance(operand, AnyType) or _is_instance_of(operand, ARRAY_NAME, *NUMBER_NAMES)


def _has_unspecified_dtype(operand):
    if not _is_instance_of(operand, ARRAY_NAME):
        return isinstance(operand, AnyType)
    _shape, dtype = map(get_proper_type, operand.args)
    scalar_type = get_proper_type(dtype.args[0]) if _is_instance_of(dtype, "numpy.dtype") else dtype
    return isinstance(scalar_type, AnyType)


def plugin(_version):
    return NumpyPlugin
