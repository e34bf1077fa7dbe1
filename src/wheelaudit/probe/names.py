"""The probe's leads on names, each held against the syntax tree of the module that spells it."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from wheelaudit.accelerators.torch_operators import refusal_of, without_overload
from wheelaudit.knowledge.tables import Knowledge
from wheelaudit.probe.facts import MissingName, NameFault, NameResults
from wheelaudit.probe.modules import ModuleSweep
from wheelaudit.probe.plan import Plan
from wheelaudit.probe.transcript import Transcript
from wheelaudit.python.flow import Runs
from wheelaudit.python.names import how_surely_bound
from wheelaudit.python.uses import FunctionUses, Use

Lead = dict[str, Any]


def name_results(plan: Plan, transcript: Transcript, sweep: ModuleSweep) -> NameResults:
    look_ups = transcript.all("names")
    # An operator may come from a library that another of the probe's processes loaded.
    registered = {name for step in transcript.steps for name in step.data.get("kernels") or ()}
    known = {*registered, *map(without_overload, registered)}
    leads: dict[str, list[Lead]] = defaultdict(list)
    missing: list[MissingName] = []
    for step in look_ups:
        for lead in step.data.get("leads", ()):
            if lead.get("signatures") or ("signatures" not in lead and lead["name"] not in known):
                leads[lead["module"]].append(lead)
        for module, listed in step.data.get("all", {}).items():
            is_a_module = listed["only_modules"] and sweep.is_met_by_users(module)
            fault = NameFault.MODULE_IN_ALL if is_a_module else NameFault.IN_ALL
            missing += _absent_from_all(plan, module, listed["absent"], fault)
    tested: set[str] = set()
    for module, its_leads in leads.items():
        missing += _confirmed(plan, module, its_leads, tested)
    was_cut_short = not look_ups or any(step.failed for step in look_ups)
    unread = [path for module in leads if (path := plan.source.tree.sources[module]) in plan.source.reader.unread]
    return NameResults(
        # A name that the package tests for in one place is one that it knows to be optional.
        tuple(dict.fromkeys(each for each in missing if each.fault is NameFault.ARGUMENTS or each.name not in tested)),
        existing=frozenset(name for step in look_ups for name in step.data.get("existing", ())),
        is_complete=not was_cut_short,
        unread=tuple(unread),
    )


def _absent_from_all(plan: Plan, module: str, names: list[str], fault: NameFault) -> Iterator[MissingName]:
    sources = plan.source.tree.sources
    code = plan.source.reader.code(sources[module]) if names and module in sources else None
    guarded = {name for name, runs in how_surely_bound(code).items() if runs <= Runs.GUARDED} if code else set()
    return (MissingName(fault, f"{module}.{name}", module) for name in names if guarded.isdisjoint((name, "*")))


def _confirmed(plan: Plan, module: str, leads: list[Lead], tested: set[str]) -> Iterator[MissingName]:
    code = plan.source.reader.code(plan.source.tree.sources[module])
    if code is None:
        return
    uses = FunctionUses(code, plan.source.tree.package_of(module))
    for lead in leads:
        name, target = lead["name"], lead["target"]
        for use in uses.of_attribute(lead["spelled"], target) if "spelled" in lead else uses.of_import(target):
            if "signatures" in lead:
                yield from _refused_call(use, lead, module)
            elif use.is_behind_a_test or uses.asks_for(name.replace("::", ".").rpartition(".")[2]):
                tested.add(name)
            elif not _is_added_by_a_plug_in(name, plan.knowledge):
                yield MissingName(NameFault.OPERATOR if "::" in name else NameFault.ATTRIBUTE, name, module, use.line)


def _refused_call(use: Use, lead: Lead, module: str) -> Iterator[MissingName]:
    call = use.call
    if call is None or use.runs < Runs.ON_CHOICE:
        return
    positional = [argument for argument in call.args if not isinstance(argument, ast.Starred)]
    keywords = [keyword.arg for keyword in call.keywords if keyword.arg]
    has_more = len(positional) + len(keywords) < len(call.args) + len(call.keywords)
    refusals = [refusal_of(signature, len(positional), keywords, has_more) for signature in lead["signatures"]]
    if all(refusals):
        yield MissingName(NameFault.ARGUMENTS, lead["name"], module, use.line, refusals[0] or "")


def _is_added_by_a_plug_in(name: str, knowledge: Knowledge) -> bool:
    return name.startswith(knowledge.names.optional_attributes)
