"""Kernels whose machine code does nothing. Code under `#if __CUDA_ARCH__` compiles to that for the wrong target."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from itertools import compress, count, islice

from wheelaudit.binary.container import Entry
from wheelaudit.model.device_code import arch_key

# The compiler's own routines, and the kernel that CUB puts into every file that includes it.
NOT_THE_AUTHORS = re.compile(rb"__cuda_|\$|_ZN3cub\w*11EmptyKernel")

# From sm_70 on an instruction has 16 bytes. Its low 12 bits are the operation, and the next four its predicate.
_FIRST_READABLE_TARGET = 70
_INSTRUCTION = struct.Struct("<H14x")
_ALWAYS = 7
_EXIT, _BRANCH, _NOTHING, _TRAP, _CALL_BY_REGISTER = 0x94D, 0x947, 0x918, 0x95C, 0x343
_LOADS_OF_CONSTANTS = (0xB82, 0x7AC)
_LONGEST_STUB = 1024
_TABLE = struct.Struct("<4s36xQ12xHH")
_IS_CODE = 4
# The attributes that describe a parameter.
_PARAMETER = re.compile(rb"\x04[\x17\x45]\x0c\x00")


class Body(Enum):
    WHOLE = auto()
    EMPTY = auto()
    ASSERTS = auto()


@dataclass
class KernelSurvey:
    """Of one binary, as its containers go by. One cubin usually settles a container, so most are not opened."""

    with_a_body: set[bytes] = field(default_factory=set)
    # Empty on every target of their source file.
    empty: set[bytes] = field(default_factory=set)
    asserting: set[bytes] = field(default_factory=set)
    # The targets on which some kernel has a body or could not be read, and on which some kernel is empty.
    working_targets: set[str] = field(default_factory=set)
    stub_targets: set[str] = field(default_factory=set)
    # Of the container at hand: the kernels that were empty in each cubin so far. None before the first.
    _suspects: set[bytes] | None = None

    def wants(self, entry: Entry) -> bool:
        is_open = self._suspects is None or bool(self._suspects) or entry.arch not in self.working_targets
        return entry.kind == "sass" and is_open

    def add(self, entry: Entry, cubin: bytes | None) -> None:
        """None stands for a cubin that cannot be had."""
        kernels = _bodies(cubin) if cubin and arch_key(entry.arch)[1] >= _FIRST_READABLE_TARGET else None
        if kernels is None:
            self.working_targets.add(entry.arch)
            self._suspects = set()
            return
        whole = {name for name, body in kernels.items() if body is Body.WHOLE}
        stubs = kernels.keys() - whole
        self.asserting.update(name for name in stubs if kernels[name] is Body.ASSERTS)
        self._suspects = (stubs if self._suspects is None else self._suspects) - whole
        self.with_a_body |= whole
        if whole:
            self.working_targets.add(entry.arch)
        if stubs:
            self.stub_targets.add(entry.arch)

    def end_container(self, entries: list[Entry]) -> None:
        """PTX for a target that has no cubin may hold the body."""
        compiled = {entry.arch for entry in entries if entry.kind == "sass"}
        if self._suspects and all(entry.arch in compiled for entry in entries):
            self.empty |= self._suspects
        self._suspects = None


def _bodies(cubin: bytes) -> dict[bytes, Body] | None:
    """An empty kernel with no parameters is meant to be, and is left out."""
    try:
        sections = _Sections(cubin)
        code_sections = dict(sections.code())
        kernels = dict.fromkeys(code_sections, Body.WHOLE)
        for name, (start, size) in code_sections.items():
            if size <= _LONGEST_STUB and (body := _body_of(cubin[start : start + size], sections)) is not Body.WHOLE:
                kernels[name] = body
                if not sections.has_parameters(name):
                    del kernels[name]
    except (struct.error, IndexError, ValueError, TypeError, OverflowError):  # vendors obfuscate some
        return None
    return kernels


class _Sections:
    """As columns, since a cubin has thousands and few of them matter."""

    def __init__(self, cubin: bytes) -> None:
        magic, table, length, names_index = _TABLE.unpack_from(cubin)
        if magic != b"\x7fELF":
            raise ValueError("no ELF")
        rows = memoryview(cubin[table : table + length * 64])
        self._cubin, self._names = cubin, rows.cast("I")[::16]
        self._flags, self._starts, self._sizes = (rows.cast("Q")[column::8] for column in (1, 3, 4))
        self._names_start = self._starts[names_index]

    def code(self) -> Iterator[tuple[bytes, tuple[int, int]]]:
        for index in compress(count(), map(_IS_CODE.__and__, self._flags)):
            name = self._name(index)
            if name.startswith(b".text.") and not NOT_THE_AUTHORS.match(name, 6):
                yield name[6:], (self._starts[index], self._sizes[index])

    def has_parameters(self, kernel: bytes) -> bool:
        """A C++ name ends in its parameters, and in `v` if it has none."""
        if kernel.startswith(b"_Z") and not kernel.endswith(b"v"):
            return True
        return bool(_PARAMETER.search(self._data(b".nv.info." + kernel)))

    @cached_property
    def may_assert(self) -> bool:
        return b"__assertfail" in self._data(b".strtab")

    def _data(self, name: bytes) -> bytes:
        for index, offset in enumerate(self._names):
            if self._cubin.startswith(name + b"\0", self._names_start + offset):
                return self._cubin[self._starts[index] : self._starts[index] + self._sizes[index]]
        return b""

    def _name(self, index: int) -> bytes:
        start = self._names_start + self._names[index]
        return self._cubin[start : self._cubin.index(0, start)]


def _body_of(code: bytes, sections: _Sections) -> Body:
    if _only_ends(code):
        return Body.EMPTY
    return Body.ASSERTS if sections.may_assert and _only_calls(code) else Body.WHOLE


def _only_ends(code: bytes) -> bool:
    """The first instruction sets up the stack."""
    rest = islice(_INSTRUCTION.iter_unpack(code), 1, None)
    return all(word & 0xFFF in (_EXIT, _BRANCH, _NOTHING, _TRAP) for (word,) in rest)


def _only_calls(code: bytes) -> bool:
    """One call that nothing can skip, and no access to memory: the operations from 0x180 to 0x1FF of each form."""
    words = [word for (word,) in _INSTRUCTION.iter_unpack(code)]
    operations = [word & 0xFFF for word in words]
    touches_memory = any(each & 0x180 == 0x180 and each not in _LOADS_OF_CONSTANTS for each in operations)
    return operations.count(_CALL_BY_REGISTER) == 1 and not touches_memory and all(w >> 12 == _ALWAYS for w in words)
