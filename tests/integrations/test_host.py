import json

import pytest
from helpers.running import cli

from wheelaudit.host import resources
from wheelaudit.host.report import host_report


def test_every_unknown_value_has_a_reason_and_no_secret_is_shown():
    secrets = {
        "PIP_INDEX_URL": "https://me:hunter2@index.example/simple",
        "CONDA_TOKEN": "hunter2",
        "HTTPS_PROXY": "me:a/hunter2@proxy.example",
        "PIP_INSTALL_TORCH": "pip install torch --index-url https://index.example/whl?auth=hunter2",
    }
    outputs = {
        name: cli("host", "--format", name, env={**secrets, "PATH": ""}) for name in ("text", "json", "markdown")
    }
    assert all(
        done.returncode == 0 and "hunter2" not in done.stdout and "index.example" in done.stdout
        for done in outputs.values()
    )
    document = json.loads(outputs["json"].stdout)
    unknown = {
        f"{section}.{key}"
        for section, values in document["host"].items()
        for key, value in values.items()
        if value is None
    }
    assert unknown == {problem["item"] for problem in document["errors"] + document["warnings"]}
    assert "conda.conda-build" in unknown
    assert document["host"]["cpu"]["usable_cores"] >= 1


def test_a_python_that_does_not_work_is_named():
    done = cli("host", "--python", "absent/python")
    assert (done.returncode, done.stdout) == (2, "")
    assert "absent/python" in done.stderr


def test_a_look_up_that_breaks_is_listed_first(monkeypatch):
    monkeypatch.setattr(resources, "cpu_model", lambda: 1 / 0)
    problem = host_report().problems[0]
    assert (problem.kind, problem.item) == ("error", "cpu.model")


@pytest.mark.parametrize(
    ("groups", "files", "limits"),
    [
        ("0::/a/b", {"a/cpu.max": "150000 100000", "a/b/cpu.max": "max 100000", "a/b/memory.max": "4096"}, (1.5, 4096)),
        (
            "2:cpu,cpuacct:/x\n1:memory:/x",
            {
                "cpu/cpu.cfs_quota_us": "200000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/x/memory.limit_in_bytes": str(2**63 - 4096),
            },
            (2, "none"),
        ),
    ],
)
def test_cgroup_limits(tmp_path, groups, files, limits):
    for path, text in {
        "proc/self/cgroup": groups,
        **{f"sys/fs/cgroup/{name}": text for name, text in files.items()},
    }.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    assert (resources.cpu_limit(tmp_path), resources.memory_limit(tmp_path)) == limits
