"""The systems that get a krew archive, and the Python that each archive carries."""

import platform
import sys
from typing import NamedTuple

PYTHON_VERSION = "3.14"


class Platform(NamedTuple):
    conda_name: str
    oldest_system: tuple[str, str]  # as conda's virtual package and its version
    # pip's names for the oldest system that the archive runs on, and for the oldest that has
    # wheels of everything. What needs the second is loaded late, or has a fallback.
    wheel_tags: tuple[str, str]
    loader: str  # a file that only a fitting system has
    in_words: str


PLATFORMS = {
    "linux-amd64": Platform(
        "linux-64",
        ("__glibc", "2.17"),
        ("manylinux2014_x86_64", "manylinux_2_28_x86_64"),
        "/lib64/ld-linux-x86-64.so.2",
        "Linux on x86-64 with glibc",
    ),
    "linux-arm64": Platform(
        "linux-aarch64",
        ("__glibc", "2.17"),
        ("manylinux2014_aarch64", "manylinux_2_28_aarch64"),
        "/lib/ld-linux-aarch64.so.1",
        "Linux on arm64 with glibc",
    ),
    "darwin-amd64": Platform(
        "osx-64",
        ("__osx", "11.0"),
        ("macosx_11_0_x86_64", "macosx_13_0_x86_64"),
        "/usr/lib/dyld",
        "macOS",
    ),
    "darwin-arm64": Platform(
        "osx-arm64",
        ("__osx", "11.0"),
        ("macosx_11_0_arm64", "macosx_13_0_arm64"),
        "/usr/lib/dyld",
        "macOS",
    ),
}
_GO_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def this_platform() -> str:
    machine = platform.machine()
    return f"{sys.platform}-{_GO_ARCHITECTURES.get(machine, machine)}"
