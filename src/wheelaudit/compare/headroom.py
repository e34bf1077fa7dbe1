"""How close a package is to the limits that were set."""

from wheelaudit.config.options import Options
from wheelaudit.model.sizes import Headroom, Size


def ceilings(size: Size, options: Options) -> list[Headroom]:
    limits = (
        ("download size", size.download, options.max_size if size.download else None),
        ("unpacked size", size.unpacked, options.max_unpacked_size),
    )
    return [Headroom(what, used, limit) for what, used, limit in limits if limit is not None]


def growth_limits(old: Size, new: Size, options: Options) -> list[Headroom]:
    limits = (
        ("download growth", old.download, new.download, options.max_growth if old.download and new.download else None),
        ("unpacked growth", old.unpacked, new.unpacked, options.max_unpacked_growth or options.max_growth),
    )
    return [Headroom(what, now - was, growth.allowance(was)) for what, was, now, growth in limits if growth]
