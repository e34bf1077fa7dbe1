import json
import os
import shutil
import sys
from pathlib import Path

from helpers.needs import tool
from helpers.published import ROOT
from helpers.running import cli, run, succeed
from helpers.wheels import build_wheel

from wheelaudit.support.files import read_toml

HOOKS = ROOT / "hooks"
WITH_WHEELAUDIT = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


def test_shell_scripts_pass_shellcheck():
    scripts = [
        *HOOKS.rglob("*.sh"),
        *(ROOT / name for name in (".ci/run", "scripts/demo", "scripts/test", "scripts/environment.sh")),
    ]
    assert succeed(tool("shellcheck"), "--external-sources", *scripts, cwd=ROOT).stdout == ""


def test_the_workflow_and_its_use_of_the_action_pass_actionlint():
    succeed("git", "init", "-q")
    shutil.copytree(HOOKS, ".wheelaudit/hooks")
    Path(".github/workflows").mkdir(parents=True)
    shutil.copy(HOOKS / "github/release-gate.yml", ".github/workflows")
    assert succeed(tool("actionlint")).stdout == ""


def test_nova_script_follows_its_variables():
    build_wheel("dist")
    Path("wheelaudit.toml").write_text('[[overrides]]\nmatch-channel = "release"\nmax-size = 10')

    def nova(**variables):
        return run("bash", HOOKS / "nova/post_build.sh", env={**WITH_WHEELAUDIT, "CONDA_ENV": sys.prefix, **variables})

    done = nova(CU_VERSION="cpu", CHANNEL="nightly")
    assert done.returncode == 0, done.stderr
    assert all(text in done.stdout for text in ("usable_cores", "Host report took", "PASS (imported)", "nightly) took"))
    assert "error[size-limit]" in nova(CU_VERSION="cpu", CHANNEL="release").stdout
    done = nova(CU_VERSION="rocm7.0", CHANNEL="nightly")
    assert (done.returncode, "error[variant-mismatch]" in done.stdout) == (1, True)


def test_the_action_installs_itself_shards_and_merges(tmp_path):
    def action(**inputs):
        variables = {f"INPUT_{name.upper()}": value for name, value in inputs.items()}
        return run(
            HOOKS / "github/run.sh", env={**WITH_WHEELAUDIT, "RUNNER_TEMP": str(tmp_path), **variables}
        ).returncode

    build_wheel("my dist", name="one")
    build_wheel("my dist", name="two")
    assert action(paths="my dist/one*", args="--static", output="reports/1.json") == 0
    assert action(paths="my dist/two*\n", args="--static\n--max-size 10", output="reports/2.json") == 1
    assert action(command="report", paths="reports", output="all.json") == 1
    assert [wheel["verdict"] for wheel in json.loads(Path("all.json").read_text())["wheels"]] == ["pass", "fail"]


def test_cibuildwheels_command():
    command = read_toml(HOOKS / "cibuildwheel/pyproject.toml")["tool"]["cibuildwheel"]["audit-command"]
    assert cli(*command.format(wheel=build_wheel(".", tag="cp39-abi3-win_arm64")).split()[1:]).returncode == 0
