"""How torch names operators and their kernels."""

import re

from wheelaudit.accelerators.torch import DISPATCH_KEYS

# A kernel under one of these keys serves every device.
ANY_DEVICE_KEYS = (
    "CompositeExplicitAutograd",
    "CompositeExplicitAutogradNonFunctional",
    "CompositeImplicitAutograd",
)
_DEVICE_KEYS = tuple(dict.fromkeys(DISPATCH_KEYS.values()))
_KEY_PREFIXES = ("", "Autograd", "Quantized", "Sparse")
# The keys that a report records for each operator.
RECORDED_KEYS = (
    *(prefix + key for prefix in _KEY_PREFIXES for key in _DEVICE_KEYS),
    *ANY_DEVICE_KEYS,
    "Autograd",
    "Meta",
)

_DEFINITION = re.compile(
    rb"""Library\(\s*["'](\w+)["'],\s*["'](?:DEF|FRAGMENT)|(?:custom_op|triton_op|library\.define)\(\s*["'](\w+)::"""
)
_OWN_NAMESPACES = {"aten", "prim", "prims", "quantized", "c10d", "inductor"}


def namespaces_defined_in(source: bytes) -> set[str]:
    """The namespaces in which this Python defines operators, apart from torch's own."""
    found = {(match[1] or match[2]).decode() for match in _DEFINITION.finditer(source)}
    return found - _OWN_NAMESPACES


def serves(keys: tuple[str, ...], device_key: str) -> bool:
    """Whether an operator with kernels under these keys runs on a device."""
    return any(key.endswith(device_key) or key in ANY_DEVICE_KEYS for key in keys)


def without_overload(operator: str) -> str:
    return operator.partition(".")[0]
