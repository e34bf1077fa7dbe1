import os
import ssl
import threading
from pathlib import Path

import pytest
from helpers.index_server import Index
from helpers.running import blocked, run, said, succeed, validate
from helpers.wheels import build_wheel

import wheelaudit

pytestmark = pytest.mark.usefixtures("no_index", "cache")


def user_of_dep(code="import dep", **options):
    return validate(build_wheel(".", {"demo/__init__.py": code}, requires=["dep"]), **options)


def installed(report):
    return dict(report.run.environment.packages)["dep"]


@pytest.mark.parametrize("installer", ["uv", "pip"])
def test_unmet_requirement(installer):
    assert "dep" in said(user_of_dep(installer=installer), "install-failed")


def test_pips_configuration_is_honoured_and_the_best_of_all_indexes_wins(index, monkeypatch):
    index.add(*(build_wheel("remote", name="dep", version=version) for version in ("2.0", "3.0")))
    local = build_wheel("local/dep", name="dep")
    Path("local/dep/index.html").write_text(f'<a href="{local.name}">x</a>')
    Path("limits.txt").write_text("dep<3")
    Path("pip.conf").write_text(
        f"[global]\nextra-index-url = {Path('local').absolute().as_uri()}\n[install]\nconstraint = limits.txt\n"
    )
    Path("pyproject.toml").write_text('[tool.uv]\nconstraint-dependencies = ["dep==1.0"]\n')
    monkeypatch.setenv("PIP_CONFIG_FILE", os.path.abspath("pip.conf"))
    assert installed(user_of_dep()) == "2.0"


def test_a_failing_index_is_incomplete_and_its_password_is_not_told(index, monkeypatch):
    index.failures = 99
    monkeypatch.setenv("PIP_RETRIES", "0")
    report = user_of_dep(index_url=index.url.replace("//", "//user:hunter2@"))
    assert "503" in blocked(report)
    assert "hunter2" not in repr(report)


def test_a_sibling_wheel_meets_a_requirement():
    build_wheel("dist", {"demo/__init__.py": "import dep"}, requires=["dep==1.0"])
    build_wheel("dist", name="dep")
    assert wheelaudit.audit("dist").verdict == "pass"


def test_keep_env_says_how_to_enter():
    enter = validate(build_wheel("."), keep_env=True).run.environment.enter
    assert run("sh", "-c", f"{enter} -c 'import demo'").returncode == 0


def test_a_wheel_renamed_by_a_download_installs():
    wheel = build_wheel("déjà vu", version="1.0+cpu").rename("déjà vu/demo-1.0%2Bcpu-py3-none-any (1).whl")
    report = validate(wheel)
    assert (report.verdict, report.level, report.version) == ("pass", "imported", "1.0+cpu")


@pytest.mark.parametrize(
    ("installer", "fault"),
    [("uv", "login"), ("uv", "sign-in page"), ("uv", "no wheel"), ("pip", "login"), ("pip", "no wheel")],
)
def test_a_faulty_index_is_not_the_wheels_fault(index, installer, fault):
    wheel = build_wheel("remote", name="dep")
    index.add(wheel)
    if fault == "login":
        index.password = "another"
    elif fault == "sign-in page":
        index.page = b"<html><body><form>Please sign in</form></body></html>"
    else:
        index.files[wheel.name] = b"<html>Try again later</html>"
    assert blocked(user_of_dep(installer=installer, index_url=index.url.replace("//", "//user:word@")))


def test_a_sound_index_without_the_requirement_is_the_wheels_fault(index):
    assert "dep" in said(user_of_dep(), "install-failed")


@pytest.mark.parametrize("installer", ["uv", "pip"])
def test_odd_characters_in_every_path(installer):
    odd = Path("a #1 %41,b?é")
    build_wheel(odd / "deps", name="dep")
    tool = build_wheel(odd / "more", name="tool")
    build_wheel(odd / "dist", name="sibling")
    wheel = build_wheel(odd / "dist", {"demo/__init__.py": "import dep, sibling, tool"}, requires=["dep", "sibling"])
    options = {"find_links": str(odd / "deps"), "with_": str(tool), "cache_dir": odd / "cache", "installer": installer}
    report = wheelaudit.audit(wheel.parent, **options)
    assert [each.level for each in report.wheels] == ["imported", "imported"], report


def test_a_requirement_of_a_requirement_may_be_a_pre_release():
    build_wheel("deps", name="dep", requires=["far>=2.0b1"])
    build_wheel("deps", name="far", version="1.0")
    build_wheel("deps", name="far", version="2.0b1")
    assert dict(user_of_dep(find_links="deps").run.environment.packages)["far"] == "2.0b1"


@pytest.fixture
def private_authority(monkeypatch):
    """An HTTPS index with `dep`, whose authority is authority/ca.pem."""
    Path("authority").mkdir()
    new_key = ("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")
    succeed(*new_key, "-subj", "/CN=ca", "-keyout", "ca.key", "-out", "authority/ca.pem")
    signed = ("-CA", "authority/ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE")
    succeed(*new_key, *signed, "-subj", "/CN=x", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "k", "-out", "c")
    succeed("openssl", "rehash", "authority")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("c", "k")
    for name in ("PIP_NO_INDEX", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    with Index() as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.html = True
        server.add(build_wheel("remote", name="dep"))
        monkeypatch.setenv("PIP_INDEX_URL", server.url.replace("http:", "https:"))
        monkeypatch.setenv("PIP_RETRIES", "0")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield
        server.shutdown()


@pytest.mark.parametrize(
    ("variable", "place"),
    [("REQUESTS_CA_BUNDLE", "authority/ca.pem"), ("CURL_CA_BUNDLE", "authority/ca.pem"), ("PIP_CERT", "authority")],
)
def test_certificates_are_found_as_pip_finds_them(private_authority, monkeypatch, variable, place):
    assert blocked(user_of_dep())
    monkeypatch.setenv(variable, place)
    assert user_of_dep().verdict == "pass"
