import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from helpers.running import cli
from helpers.wheels import build_wheel
from hypothesis import given
from hypothesis import strategies as st

from wheelaudit.support.text import last_lines, printable, redact, without_log_commands

FORMATS = ["text", "json", "markdown", "html", "junit"]


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("https://me:pw@host.test/simple", "https://****@host.test/simple"),
        ("https://token@host.test/simple", "https://****@host.test/simple"),
        ("https://to/ken@host.test/simple", "https://****@host.test/simple"),
        ("https://me:p/w#x?y@z@host.test/simple", "https://****@host.test/simple"),
        ("https://me::pw://@host.test/simple", "https://****@host.test/simple"),
        ("https://me@corp.test:123/pw@host.test/", "https://****@host.test/"),
        ("https://me:two words@host.test/", "https://****@host.test/"),
        ("cut: https://me:passw", "cut: https://****"),
        ("(https://host.test/a?auth=x&y=z): refused", "(https://host.test/a?****): refused"),
        ("http://host:80/a?me=a@b.test&key=x", "http://host:80/a?****"),
        ("https://host.test/a?bare#sha256=00", "https://host.test/a?****#sha256=00"),
        ("https://host.test/a#access_token=x", "https://host.test/a#****"),
        ("retries exceeded with url: /simple?auth=x", "retries exceeded with url: /simple?****"),
        ("https://host.test/t/token/channel", "https://host.test/t/****/channel"),
        ("['s3://a:b@x','ftp://c:d@y']", "['s3://****@x','ftp://****@y']"),
        ("a @ git+https://me:p/w@host.test/a.git@v1.2 ; x", "a @ git+https://****@host.test/a.git@v1.2 ; x"),
    ],
)
def test_credentials_are_masked(text, masked):
    assert redact(text) == masked
    assert redact(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "a @ git+https://host.test/a.git@v1#egg=a",
        "file:///home/me@corp/t/x/a.whl",
        "http://[::1]:8080/simple: refused; write to me@host.test",
        "http://localhost:8080/simple, did you mean that?",
        "?f@ns@@YAXXZ and lib/libx.so.?",
    ],
)
def test_other_text_is_left_alone(text):
    assert redact(text) == text


@given(st.text("aZ9/#@?:%&+'\"", max_size=6), st.text("aZ9/#@?:%&+'\"", max_size=6))
def test_no_password_survives(before, after):
    assert "S3CRET" not in redact(f"cannot fetch https://me:{before}S3CRET{after}@host.test/simple/: refused")


def test_a_long_line_is_masked_before_it_is_cut():
    assert "S3CRET" not in last_lines(f"{'x' * 380} https://S3CRET{'y' * 40}@host.test/")


@pytest.mark.parametrize("format", FORMATS)
def test_a_requirement_s_credentials_reach_no_output(format):
    wheel = build_wheel(".", requires=["dep @ https://me:S3CRET@host.test/dep-1-py3-none-any.whl?key=S3CRET"])
    files = ["r.json", "r.html", "r.md", "r.xml"]
    outputs = [f"--output={name}" for name in files]
    done = cli("--static", "--pypi", "-v", "--format", format, *outputs, wheel, env={"GITHUB_STEP_SUMMARY": "s.md"})
    assert "S3CRET" not in done.stdout + done.stderr + "".join(Path(name).read_text() for name in [*files, "s.md"])
    [requirement] = json.loads(Path("r.json").read_text())["wheels"][0]["requirements"]
    assert requirement == "dep @ https://****@host.test/dep-1-py3-none-any.whl?****"


def log_commands(text):
    return [line for line in text.splitlines() if line.lstrip().startswith("::") or "##[" in line or "##vso[" in line]


@pytest.mark.parametrize("format", FORMATS)
def test_a_file_name_forms_no_log_command(format):
    names = ["::stop-commands::a.pyc", "##[error]b.pyc", "##vso[task.complete]c.pyc", "d\n::error::.pyc"]
    done = cli("--static", "-v", "--format", format, build_wheel(".", dict.fromkeys(names, "")))
    assert "stop-commands" in done.stdout
    assert not log_commands(done.stdout + done.stderr)
    if format == "json":
        assert set(names) <= {file["path"] for file in json.loads(done.stdout)["wheels"][0]["contents"]}


def test_a_failed_build_s_output_forms_no_log_command():
    done = cli("repro", "--", "echo ' ::add-mask::x'; echo 'a ##[error]b'; exit 1")
    assert "add-mask" in done.stderr
    assert not log_commands(done.stderr)


@given(st.lists(st.sampled_from(["#", "##", "[", "vso", ":", "::", " ", "\u00a0", "\n", "a"])).map("".join))
def test_the_guard_holds_and_keeps_the_meaning(text):
    as_json = without_log_commands(json.dumps(text), "json")
    as_xml = without_log_commands(f"<a>{text}</a>", "junit")
    assert not log_commands("\n".join([printable(text), without_log_commands(text), as_json, as_xml]))
    assert json.loads(as_json) == text
    assert (ElementTree.fromstring(as_xml).text or "") == text
