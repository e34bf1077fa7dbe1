"""What installing and importing a package showed. There are no words and no judgement here: rules add both."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto

from wheelaudit.linking.needs import Need, SymbolNeed
from wheelaudit.model.gpu import Backend, Variant
from wheelaudit.model.run import Component, Device, Environment, Sandbox, Simulated, Stub, Timing


class Reason(Enum):
    """The root of a failure. Where it concerns one module, file or name, that is the diagnosis's `name`."""

    LIBRARIES_MISSING = auto()
    SYMBOLS_MISSING = auto()
    OWN_MODULE_ABSENT = auto()
    OWN_FILE_ABSENT = auto()
    OTHER_MODULE_ABSENT = auto()
    # It asks for the metadata of a distribution that is not installed.
    DISTRIBUTION_ABSENT = auto()
    # Another project's module is there, and lacks what the package takes from it.
    OTHER_MODULE_DIFFERS = auto()
    TORCH_DIFFERS = auto()
    # Python code looked for a GPU library itself, and says that it found none.
    GPU_LIBRARY_ABSENT = auto()
    BUILT_FOR_NUMPY_1 = auto()
    # It registers types or operators that the process already has, as a second build of one library does.
    ALREADY_REGISTERED = auto()
    NO_INIT_FUNCTION = auto()
    BAD_SYNTAX = auto()
    CIRCULAR_IMPORT = auto()
    EXCEPTION = auto()
    SYSTEM_EXIT = auto()
    CRASH = auto()
    HANG = auto()
    NEEDS_DEVICE = auto()
    NEEDS_NETWORK = auto()
    # The sandbox refused a write to the path in `name`. With no name, only the process's output tells of a refusal.
    BLOCKED = auto()
    # By SIGKILL from outside, as when memory runs out.
    KILLED = auto()
    LOGGED = auto()
    # A test command failed, and the error's text says how it ended.
    COMMAND = auto()
    # A script's module has no main guard, and ran its program.
    RAN_ITS_PROGRAM = auto()
    # Its function is defined only under a guard.
    TARGET_CONDITIONAL = auto()
    SHADOWED = auto()
    EMPTY_FOLDER = auto()
    TARGET_ABSENT = auto()
    TARGET_NOT_CALLABLE = auto()


@dataclass(frozen=True)
class Diagnosis:
    reason: Reason
    name: str = ""
    needs: tuple[Need, ...] = ()
    symbols: tuple[SymbolNeed, ...] = ()
    # The exception at the root, and the file and line of the package at which things went wrong.
    error_type: str = ""
    error_text: str = ""
    place: str | None = None
    # The exit status of a process that ended, or its negative signal.
    status: int | None = None
    # The last lines that it wrote to standard error.
    output: tuple[str, ...] = ()
    # For an absent module: the dotted names that the statement asked for.
    imports: tuple[str, ...] = ()
    # A `raise` of the package's gave the error. It is on purpose at a module's top level, and so is exiting.
    is_refusal: bool = False
    on_purpose: bool = False
    # The package's library whose load failed, and whether that loads in a process without the package's others.
    library: str | None = None
    loads_alone: bool = False

    @property
    def is_of_linking(self) -> bool:
        return bool(self.needs or self.symbols)


class Attempt(Enum):
    """What the probe was trying."""

    IMPORT = auto()
    EXIT = auto()
    # A load of the package's own that failed during the import, which went on without it.
    SWALLOWED_LOAD = auto()
    # An error that the import logged on a GPU, and not without one.
    LOGGED = auto()
    # A line of a .pth file.
    START_UP = auto()
    # Any module but the main ones: of Python, or one that fails in an extension module.
    MODULE = auto()
    EXTENSION = auto()
    IMPORT_AFTER_REQUIREMENTS = auto()
    SCRIPT = auto()
    SMOKE = auto()


class Standing(Enum):
    """What a module is to the package's users."""

    OFFERED = auto()
    # Users have to import it themselves, since the top-level package above it imports nothing.
    PUBLIC = auto()
    OTHER = auto()
    # The package's own tests of the platform or the Python keep it from this one.
    FOR_ANOTHER_SYSTEM = auto()


@dataclass(frozen=True)
class FailedAttempt:
    attempt: Attempt
    # The module, library or script.
    subject: str
    diagnosis: Diagnosis
    standing: Standing = Standing.OFFERED
    # For a module: itself, and those below it.
    stopped: tuple[str, ...] = ()
    # The simulated GPUs on which it fails, with "" for no GPU. Empty if they make no difference.
    gpus: tuple[str, ...] = ()


@dataclass(frozen=True)
class ModuleResults:
    shipped: int = 0
    imported: tuple[str, ...] = ()
    # The time ran out first.
    untried: tuple[str, ...] = ()
    # They are not imported in a user's environment that has no sandbox.
    withheld: tuple[str, ...] = ()
    # Tests, examples and the like, which do not count as shipped.
    left_out: tuple[str, ...] = ()


class NameFault(Enum):
    ATTRIBUTE = auto()
    OPERATOR = auto()
    ARGUMENTS = auto()
    IN_ALL = auto()
    # In an `__all__` whose other names are all modules, of a package that users meet.
    MODULE_IN_ALL = auto()


@dataclass(frozen=True)
class MissingName:
    fault: NameFault
    name: str
    # The module that uses it.
    module: str
    line: int | None = None
    detail: str = ""


@dataclass(frozen=True)
class NameResults:
    missing: tuple[MissingName, ...] = ()
    # Of the modules that the source seems to lack, those that exist after all.
    existing: frozenset[str] = frozenset()
    is_complete: bool = True
    # Files with a lead that could not be parsed.
    unread: tuple[str, ...] = ()


class Loaded(Enum):
    ON_IMPORT = "imported"
    ON_DEMAND = "apart"
    FAILED = "failed"


@dataclass(frozen=True)
class OperatorCall:
    operator: str
    file: str


@dataclass(frozen=True)
class LibraryOutcome:
    """What became of one shipped library."""

    path: str
    loaded: Loaded
    # The import asked for it.
    requested: bool = False
    # The package's own code can load it when it is wanted.
    has_loader: bool = False
    # The operators that it adds and the package's Python calls.
    calls: tuple[OperatorCall, ...] = ()
    diagnosis: Diagnosis | None = None
    # The import's try failed, and no later one for the same library or for another build of it succeeded.
    swallowed: bool = False
    # It failed, and another build of it loads.
    has_working_build: bool = False
    # The import loads it only on a simulated GPU.
    only_on_a_gpu: bool = False


class Reached(Enum):
    LINKED = auto()
    OPENED = auto()


@dataclass(frozen=True)
class HostLibrary:
    """A file of this machine that got into the process."""

    path: str
    reached: Reached
    by: str
    # Where the environment has a copy too: the search path entry that would lead there.
    search_entry: str | None = None


@dataclass(frozen=True)
class Collision:
    """A file that several distributions own, with different contents."""

    path: str
    owners: tuple[str, ...]
    # Whether the package loads it.
    loaded: bool


class Effect(Enum):
    DRIVER_INITIALISED = auto()
    FLUSH_TO_ZERO = auto()
    ROUNDING_CHANGED = auto()
    GIL_ENABLED = auto()


@dataclass(frozen=True)
class SideEffect:
    effect: Effect
    # The library that did it, where that is known.
    library: str | None = None
    backend: Backend | None = None
    # The function that one of the package's modules called, and that module's file and line.
    call: str | None = None
    place: str | None = None


@dataclass(frozen=True)
class RequiredOperator:
    name: str
    # The dispatch key that it must have a kernel for, if any.
    key: str | None
    registered: bool
    # None if this torch cannot tell.
    has_kernel: bool | None


@dataclass(frozen=True)
class Operators:
    required: tuple[RequiredOperator, ...] = ()
    # Why the required ones could not be looked up.
    lookup_error: str | None = None
    # The dispatch keys of each of the package's own. None if torch was not imported, or cannot list them.
    kernels: Mapping[str, tuple[str, ...]] | None = None
    torch_cannot_list: bool = False
    # How many the import registered in the namespaces that are named after the project, or else in all of its own.
    count: int = 0


@dataclass(frozen=True)
class InstalledTorch:
    version: str
    variant: Variant


@dataclass(frozen=True)
class Trial:
    environment: Environment
    # The main modules, and whether they imported.
    modules: tuple[str, ...]
    imported: bool
    torch: InstalledTorch | None = None
    failures: tuple[FailedAttempt, ...] = ()
    all_modules: ModuleResults = ModuleResults()
    names: NameResults = NameResults()
    # The scripts whose target was found, by name.
    loaded_scripts: frozenset[str] = frozenset()
    libraries: tuple[LibraryOutcome, ...] = ()
    # False on a system that does not tell which libraries a process holds.
    sees_libraries: bool = True
    # The stubs that anything relied on, and whether the import itself did.
    stubs: tuple[Stub, ...] = ()
    import_used_stubs: bool = False
    host_libraries: tuple[HostLibrary, ...] = ()
    mapped: tuple[str, ...] = ()
    operators: Operators = Operators()
    side_effects: tuple[SideEffect, ...] = ()
    versions: tuple[tuple[str, str], ...] = ()
    collisions: tuple[Collision, ...] = ()
    components: tuple[Component, ...] = ()
    devices: tuple[Device, ...] = ()
    used_gpu: bool = False
    simulated: tuple[Simulated, ...] = ()
    # It imports on a simulated GPU, and not without one.
    demands_a_gpu: bool = False
    # The back ends whose functions the package's own Python or native code called.
    called_backends: frozenset[Backend] = frozenset()
    timings: tuple[Timing, ...] = ()
    sandbox: Sandbox | None = None
    # Test commands that imported the package from somewhere else, each with that place.
    misdirected_commands: tuple[tuple[str, str], ...] = ()

    def failures_of(self, *attempts: Attempt) -> list[FailedAttempt]:
        return [failure for failure in self.failures if failure.attempt in attempts]
