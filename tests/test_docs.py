import dataclasses
import re
import shlex
import shutil
from pathlib import Path
from typing import get_args

import pytest
from helpers.published import ROOT
from helpers.running import cli, inspect, succeed
from helpers.wheels import build_wheel

from wheelaudit.cli.main import COMMANDS, parser_for
from wheelaudit.config.options import SPECS
from wheelaudit.model.report import PackageReport
from wheelaudit.rules.engine import all_rules
from wheelaudit.rules.facts import Facts

README = (ROOT / "README.md").read_text()
PAGES = {path.name: path.read_text() for path in (ROOT / "docs").glob("*.md")}


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_and_flag_is_documented(command):
    reference = PAGES["commands.md"] + PAGES["configuration.md"]
    flags = {
        flag for action in parser_for(command)._actions for flag in action.option_strings if re.match("--(?!no-)", flag)
    }
    assert {flag for flag in flags if not re.search(rf"`{flag}[` ]", reference)} == set()
    assert re.search(rf"`wheelaudit \[?{command}", reference)
    assert "examples:" in cli(command, "--help").stdout


def test_every_key_field_and_page_is_documented():
    assert [key for key in SPECS if not re.search(rf"`(--)?{key}[` ]", PAGES["configuration.md"])] == []
    fields = [field.name for field in dataclasses.fields(PackageReport)]
    assert [name for name in fields if not re.search(rf"`{name}[`.]", PAGES["reports.md"])] == []
    assert [name for name in PAGES if f"docs/{name}" not in README] == []


def test_the_rule_reference_is_current_and_every_rule_has_a_fix():
    assert PAGES["rules.md"] == cli("explain", "--format", "markdown").stdout
    assert [rule.id for rule in all_rules().values() if not rule.paragraphs[-1].startswith("Fix: ")] == []


def test_the_facts_that_a_rule_may_name_are_listed():
    listed = dict(re.findall(r"^\| `(\w+)` \| `(\w+)` \|", PAGES["architecture.md"], re.MULTILINE))
    types = {name: (get_args(kind) or [kind])[0].__name__ for name, kind in Facts.__annotations__.items()}
    assert listed == types


def test_the_tables_point_to_pages_that_exist():
    tables = "".join(path.read_text() for path in (ROOT / "src/wheelaudit/data").glob("*.toml"))
    assert set(re.findall(r"docs/([\w-]+\.md)", tables)) <= PAGES.keys()


def test_links_lead_somewhere():
    for folder, text in ((ROOT, README), *((ROOT / "docs", text) for text in PAGES.values())):
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
            assert (folder / target).exists(), target
            headings = re.findall(
                r"^#+ (.+)", (folder / target).read_text() if target and anchor else text, re.MULTILINE
            )
            assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings], anchor


def test_the_configurations_shown_are_accepted():
    for page in ("configuration.md", "guide.md"):
        Path("pyproject.toml").write_text(blocks(PAGES[page], "toml")[0])
        assert inspect(build_wheel("."), baseline="none", allow_missing_baseline=True).verdict == "pass"
    Path("own.toml").write_text(blocks(PAGES["gpu-knowledge.md"], "toml")[0])
    assert (
        inspect(build_wheel("."), baseline="none", allow_missing_baseline=True, knowledge="own.toml").verdict == "pass"
    )


def test_the_readmes_wheelaudit_commands(index):
    index.add(build_wheel("old", version="0.9"))
    build_wheel("dist")
    lines = [line for block in blocks(README, "sh") for line in block.splitlines() if line.startswith("wheelaudit ")]
    assert len(lines) >= 3
    for line in lines:
        assert cli(*shlex.split(line, comments=True)[1:]).returncode == 0, line


def test_the_demo_in_a_fresh_copy():
    for name in ("src", "scripts"):
        shutil.copytree(ROOT / name, name)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, name)
    assert "scripts/demo" in blocks(README, "sh")[0]
    assert "PASS (imported)" in succeed("scripts/demo").stdout
