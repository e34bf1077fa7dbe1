"""How close a package is to the limits that were set. A download size of 0 is unknown, and has no headroom."""

from wheelaudit.config.options import Options
from wheelaudit.model.sizes import Headroom, Size


def ceilings(size: Size, options: Options) -> list[Headroom]:
    rooms = []
    if options.max_size is not None and size.download:
        rooms.append(Headroom("download size", size.download, options.max_size, "download", "--max-size"))
    if options.max_unpacked_size is not None and size.files:
        limit = options.max_unpacked_size
        rooms.append(Headroom("unpacked size", size.unpacked, limit, "unpacked", "--max-unpacked-size"))
    return rooms


def growth_limits(old: Size, new: Size, options: Options) -> list[Headroom]:
    rooms = []
    if options.max_growth and old.download and new.download:
        allowed = options.max_growth.allowance(old.download)
        rooms.append(Headroom("download growth", new.download - old.download, allowed, "download", "--max-growth"))
    growth, flag = options.max_growth, "--max-growth"
    if options.max_unpacked_growth:
        growth, flag = options.max_unpacked_growth, "--max-unpacked-growth"
    if growth and old.unpacked and new.unpacked:
        allowed = growth.allowance(old.unpacked)
        rooms.append(Headroom("unpacked growth", new.unpacked - old.unpacked, allowed, "unpacked", flag))
    return rooms
