"""GPU architectures: how people spell them, and which code runs on which."""

import re
from collections.abc import Iterable

from wheelaudit.knowledge.tables import Device, Knowledge
from wheelaudit.model.device_code import arch_key
from wheelaudit.model.gpu import Backend
from wheelaudit.support.text import suggestion

_NVIDIA_TARGET = re.compile(r"(sm|compute)_(\d{2,9})([af]?)")
_NVIDIA_SPELLING = re.compile(r"(?:(?:sm|compute|cc)[_-]?)?(\d{1,2})\.?(\d)[af]?(?:\+ptx|-real|-virtual)?")
_AMD_SPELLING = re.compile(r"gfx\d{1,2}[0-9a-f]{2}(?::(?:xnack|sramecc)[+-])*")
_VENDOR_WORDS = re.compile(r"\b(?:nvidia|amd|geforce|tesla|instinct|radeon(?! vii))\b")
_LONGEST_PRODUCT = 4


def parse_gpus(text: str, knowledge: Knowledge) -> list[str]:
    """`sm_80,sm_90`, `7.5 8.0;9.0+PTX`, `gfx942` or `H100`, as architectures. Raises ValueError."""
    products = {_squeezed(name): arch for arch, device in knowledge.device.items() for name in device.products}
    words = re.findall(r"[^\s,;\"'\[\]]+", _VENDOR_WORDS.sub("", text.lower()).replace(" +ptx", "+ptx"))
    gpus = []
    while words:
        for length in range(min(_LONGEST_PRODUCT, len(words)), 0, -1):
            if arch := products.get(_squeezed("".join(words[:length]))):
                break
        else:
            length, arch = 1, _architecture(words[0], knowledge)
        gpus.append(arch)
        del words[:length]
    if not gpus:
        raise ValueError("the list of GPUs is empty")
    return gpus


def _architecture(word: str, knowledge: Knowledge) -> str:
    if _AMD_SPELLING.fullmatch(word):
        return word
    if (match := _NVIDIA_SPELLING.fullmatch(word)) and int(match[1]) >= 2:
        return _current_name(f"sm_{int(match[1])}{match[2]}", knowledge)
    names = [name for device in knowledge.device.values() for name in device.products]
    raise ValueError(f"{word!r} is not a GPU such as sm_90, 9.0, gfx942 or H100{suggestion(word.upper(), names)}")


def _squeezed(product: str) -> str:
    return re.sub(r"[\s_-]", "", _VENDOR_WORDS.sub("", product.lower()))


def _current_name(arch: str, knowledge: Knowledge) -> str:
    return next((name for name, device in knowledge.device.items() if device.formerly == arch), arch)


def backend_of(arch: str) -> Backend:
    return "rocm" if arch.startswith("gfx") else "cuda"


def gpu_of(target: str, knowledge: Knowledge) -> str:
    """The GPU that a target was compiled for."""
    if match := _NVIDIA_TARGET.fullmatch(target):
        return _current_name(f"sm_{match[2]}", knowledge)
    return target.partition(":")[0]


def generation(target: str) -> str:
    """Targets of one generation differ only in their last digit."""
    if match := _NVIDIA_TARGET.fullmatch(target):
        return match[2][:-1]
    return target.partition(":")[0][:-1]


def is_ptx(target: str) -> bool:
    return target.startswith("compute_")


def is_architecture_specific(target: str) -> bool:
    return bool((match := _NVIDIA_TARGET.fullmatch(target)) and match[3])


def runs_on(target: str, gpu: str, knowledge: Knowledge) -> bool:
    """Whether code for `target` (sm_90a, compute_80, gfx90a:xnack-) runs on `gpu`."""
    processor, *wanted = gpu.split(":")
    device = knowledge.device.get(processor, Device())
    code, chip = _NVIDIA_TARGET.fullmatch(target), _NVIDIA_TARGET.fullmatch(gpu)
    if not code or not chip:
        built_for, *features = target.split(":")
        clashes = any(f[:-1] == w[:-1] and f != w for f in features for w in wanted)
        return built_for in (processor, device.generic) and not clashes
    built_for = gpu_of(target, knowledge)
    built, actual = int(built_for[3:]), int(chip[2])
    if built == actual or code[3] == "a":
        return built == actual
    if code[1] == "compute" and not code[3]:
        return built < actual
    # Compiled code carries over to later minors of its major, but never to or from a Tegra.
    tegra = device.tegra or knowledge.device.get(built_for, Device()).tegra
    return built < actual and built // 10 == actual // 10 and not tegra


def title(gpu: str, knowledge: Knowledge) -> str:
    products = knowledge.device.get(gpu.partition(":")[0], Device()).products
    return f"{gpu} ({products[0]})" if products else gpu


def summarise(targets: Iterable[str]) -> str:
    """`sm_80 90a, PTX 90, gfx942`."""
    ordered = sorted(set(targets), key=lambda target: arch_key(target.replace("compute_", "sm_")))
    groups = (
        (label, [target.removeprefix(prefix) for target in ordered if target.startswith(prefix)])
        for prefix, label in (("sm_", "sm_"), ("compute_", "PTX "), ("gfx", "gfx"))
    )
    return ", ".join(label + " ".join(numbers) for label, numbers in groups if numbers)
