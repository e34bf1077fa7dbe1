"""Kernels whose machine code does nothing. Code under `#if __CUDA_ARCH__` compiles to that for the wrong target."""

import re
import struct
from dataclasses import dataclass, field
from itertools import islice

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
_SECTION = struct.Struct("<I20xQQ24x")
_TABLE = struct.Struct("<40xQ12xHH")
# The attributes that describe a parameter.
_PARAMETER = re.compile(rb"\x04[\x17\x45]\x0c\x00")


@dataclass
class KernelSurvey:
    """Of one binary, as its containers go by. One cubin usually settles a container, so most are not opened."""

    with_a_body: set[bytes] = field(default_factory=set)
    # Empty on every target of their source file.
    empty: set[bytes] = field(default_factory=set)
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
        whole = {name for name, has_a_body in kernels.items() if has_a_body}
        stubs = kernels.keys() - whole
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


def _bodies(cubin: bytes) -> dict[bytes, bool] | None:
    """Whether each kernel has one. An empty kernel with no parameters is meant to be, and is left out."""
    try:
        table, count, names_index = _TABLE.unpack_from(cubin)
        rows = list(_SECTION.iter_unpack(cubin[table : table + count * _SECTION.size]))
        names = rows[names_index][1]
        spans = {cubin[names + at : cubin.index(0, names + at)]: (start, size) for at, start, size in rows}
    except (struct.error, IndexError, ValueError, OverflowError):  # vendors obfuscate some
        return None
    if not cubin.startswith(b"\x7fELF"):
        return None
    strings, strings_size = spans.get(b".strtab", (0, 0))
    kernels = {}
    for section, (start, size) in spans.items():
        if not section.startswith(b".text.") or NOT_THE_AUTHORS.match(name := section[6:]):
            continue
        code = cubin[start : start + size - size % _INSTRUCTION.size] if size <= _LONGEST_STUB else b""
        asserts = _only_calls(code) and cubin.find(b"__assertfail", strings, strings + strings_size) >= 0
        if not code or not (asserts or _only_ends(code)):
            kernels[name] = True
        elif (info := spans.get(b".nv.info." + name)) and _PARAMETER.search(cubin[info[0] : info[0] + info[1]]):
            kernels[name] = False
    return kernels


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
