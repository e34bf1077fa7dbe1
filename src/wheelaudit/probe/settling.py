"""The static picture of a package's needs, corrected by what loading its libraries showed."""

from collections.abc import Iterator
from dataclasses import replace

from wheelaudit.linking.needs import Links, Need, Source, Status, SymbolNeed, Use
from wheelaudit.linking.uses import unnumbered
from wheelaudit.probe.facts import Attempt, LibraryOutcome, Loaded, Trial

# That such a library was found on this machine says nothing of a user's.
_NEVER_SETTLED = (Source.LIBPYTHON, Source.VENDORED_BUT_ABSENT, Source.NO_CONDA_DEPENDENCY)
# The environment can only tell that these are absent. The static answer says more.
_MORE_TELLING = (*_NEVER_SETTLED, Source.DECLARED_EXTERNAL, Source.BUILD_MACHINE)


def settle(links: Links, trial: Trial) -> Links:
    settling = _Settling(links, trial)
    return replace(links, needs=tuple(settling.needs()), symbols=tuple(settling.symbols()))


class _Settling:
    def __init__(self, links: Links, trial: Trial) -> None:
        self._links = links
        self._outcomes = {outcome.path: outcome for outcome in trial.libraries}
        self._failures = [outcome for outcome in trial.libraries if outcome.diagnosis]
        # What a failed import names is no longer in doubt, and that failure says it better.
        self._named_by_import: set[tuple[str, str]] = set()
        for setback in trial.setbacks_of(Attempt.IMPORT):
            self._named_by_import.update((need.needer, need.name) for need in setback.diagnosis.needs)
            self._named_by_import.update((need.needer, need.name) for need in setback.diagnosis.symbols)
        # Of several numbered builds, such as one for each torch, only one is meant to load.
        self._working_builds = {unnumbered(each.path) for each in trial.libraries if each.diagnosis is None}
        self._nothing_loads = len(self._failures) == len(trial.libraries)

    def needs(self) -> Iterator[Need]:
        static = {(need.needer, need.name): need for need in self._links.needs}
        observed: dict[tuple[str, str], Need] = {}
        for outcome in self._failures:
            for need in outcome.diagnosis.needs if outcome.diagnosis else ():
                key = (need.needer, need.name)
                if key not in observed or outcome.swallowed:
                    observed[key] = self._observed(need, static.get(key), outcome)
        yield from observed.values()
        for key, need in static.items():
            is_superseded = key in self._named_by_import and need.supply.status is not Status.UNMET
            if key not in observed and not is_superseded and not self._was_found(need):
                yield need

    def _observed(self, need: Need, static: Need | None, outcome: LibraryOutcome) -> Need:
        if static and static.supply.source in _MORE_TELLING:
            need = replace(need, supply=static.supply)
        if outcome.swallowed:
            return replace(need, use=Use.ON_IMPORT)
        # A part that the import leaves out is optional only if some other part works, and it lacks nothing of ours.
        is_optional = not self._nothing_loads and need.supply.source is not Source.OUT_OF_REACH
        if is_optional or static is None:
            return replace(need, use=Use.ON_DEMAND)
        return replace(need, use=static.use)

    def _was_found(self, need: Need) -> bool:
        outcome = self._outcomes.get(need.needer)
        if outcome is None or need.supply.source in _NEVER_SETTLED:
            return False
        if need.supply.status is Status.MET and need.supply.source is not Source.REQUIREMENT:
            return False
        # Nothing that the package names can have brought it, so what loaded was this machine's.
        if need.supply.source is Source.ABSENT and need.supply.status is Status.UNMET and need.use is Use.ON_IMPORT:
            return False
        return outcome.diagnosis is None or bool(outcome.diagnosis.needs or outcome.diagnosis.symbols)

    def symbols(self) -> Iterator[SymbolNeed]:
        judged_statically = set()
        for symbol in self._links.symbols:
            outcome = self._outcomes.get(symbol.needer)
            if (symbol.needer, symbol.name) in self._named_by_import and symbol.status is Status.UNKNOWN:
                continue
            if outcome is None or outcome.loaded is Loaded.FAILED:  # a library that loaded has all that it needs
                judged_statically.add(symbol.needer)
                yield replace(symbol, use=Use.ON_IMPORT) if outcome and outcome.swallowed else symbol
        for outcome in self._failures:
            # Where the import asked for the library, its failure is the import's.
            if outcome.diagnosis and not outcome.swallowed and unnumbered(outcome.path) not in self._working_builds:
                for symbol in outcome.diagnosis.symbols:
                    if symbol.needer not in judged_statically:
                        yield replace(symbol, use=self._links.use_of(outcome.path))
