"""Releases of a made-up native requirement, and wheels that link it."""

from packaging.requirements import Requirement

from helpers.compilers import library
from helpers.wheels import build_wheel
from wheelaudit.config.settings import load_settings
from wheelaudit.pipeline.compat import compat


def defining(*symbols, soname="libengine.so", **options):
    source = "".join(f"int {name}(void) {{ return 0; }}" for name in symbols) or "int unused;"
    return library(source, soname=soname, **options)


def calling(*symbols, links=("libengine.so",), **options):
    declarations = "".join(f"int {name}(void);" for name in symbols)
    calls = "".join(f" + {name}()" for name in symbols)
    return library(f"{declarations} int f(void) {{ return 0{calls}; }}", links=links, **options)


def engine(version, *symbols, **options):
    files = {"engine/libengine.so": defining(*symbols)}
    return build_wheel("releases", files, name="engine", version=version, **options)


def user(*symbols, requires="engine", links=("libengine.so",), **options):
    files = {"demo/libx.so": calling(*symbols, links=links, rpath="$ORIGIN/../engine")}
    return build_wheel(".", files, requires=[requires], **options)


def survey(wheel, *against, **flags):
    settings = load_settings({"static": True, "require": "static", **flags}, None)
    return compat([wheel], settings, [Requirement(text) for text in against]).wheels[0]


def links(report):
    return {row.version: row.links for row in report.compatibility}


def missing(report):
    return {row.version: row.missing for row in report.compatibility}


def suggested(report):
    (link_range,) = report.ranges.link_ranges
    return link_range.suggested
