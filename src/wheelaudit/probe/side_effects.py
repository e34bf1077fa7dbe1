"""What the import changed for the whole process."""

import os
from collections.abc import Iterator

from wheelaudit.accelerators.ownership import is_bundled
from wheelaudit.accelerators.vendor import Vendor
from wheelaudit.accelerators.vendors import VENDORS
from wheelaudit.probe.facts import Effect, SideEffect
from wheelaudit.probe.plan import Plan
from wheelaudit.probe.transcript import Opening, Transcript

_MODES = {
    "flushes_to_zero": Effect.FLUSH_TO_ZERO,
    "rounds_otherwise": Effect.ROUNDING_CHANGED,
    "gil": Effect.GIL_ENABLED,
}


def changed_modes(plan: Plan, transcript: Transcript) -> Iterator[SideEffect]:
    before, after = transcript.data("start"), transcript.data("state")
    for mode, effect in _MODES.items():
        if before.get(mode):
            continue
        library = _changed_by(mode, transcript)
        # An extension module that the import leaves out does the same to whoever imports it.
        if after.get(mode) or (library in plan.shipped and plan.shipped[library].is_extension):
            yield SideEffect(effect, library and plan.shown(library))


def initialising_calls(plan: Plan, vendor: Vendor, transcript: Transcript) -> Iterator[SideEffect]:
    """On a simulated GPU: the first call that one of the package's own modules made while it was imported."""
    calls = (note for step in transcript.all("import") for note in step.notes_of("call"))
    if own := next((note for note in calls if plan.member_at(note["module"]) or not note["module"]), None):
        place = f"{plan.site.shown(own['module'])}:{own['line']}" if own["module"] else None
        yield SideEffect(Effect.DRIVER_INITIALISED, None, vendor.backend, own["function"], place)


def initialised_drivers(plan: Plan, transcript: Transcript) -> Iterator[SideEffect]:
    """With no simulated GPU, only the loader's log and the driver's state tell."""
    for vendor in VENDORS:
        runtimes = [each.opener for each in transcript.openings_on_import if is_runtime_starting(each, vendor, plan)]
        if runtimes:
            yield SideEffect(Effect.DRIVER_INITIALISED, plan.shown(runtimes[0]), vendor.backend)
        elif vendor.backend in transcript.data("state").get("initialised", ()):
            yield SideEffect(Effect.DRIVER_INITIALISED, None, vendor.backend)


def is_runtime_starting(opening: Opening, vendor: Vendor, plan: Plan) -> bool:
    """A vendor's runtime opens the driver at its first call, and initialises it at once.

    That shows on a machine with no driver too. Other libraries open the driver merely to look at it.
    """
    if os.path.basename(opening.name) not in vendor.driver_files[:1]:
        return False
    if plan.knowledge.library_of(opening.opener) == vendor.runtime:
        return True
    opener = plan.shipped.get(opening.opener)
    if opener is None or is_bundled(opener, plan.knowledge):
        return False
    return any(signature.library == vendor.runtime for signature in opener.signatures)


def _changed_by(mode: str, transcript: Transcript) -> str | None:
    """The first library after whose load the mode was set."""
    loads = transcript.loads_on_import if transcript.data("state").get(mode) else transcript.loads
    for load in loads:
        if load.data.get(mode):
            return load.real_path
    return None
