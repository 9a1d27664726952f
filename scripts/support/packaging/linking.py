"""Which shared libraries a binary needs, and where it looks for them. Binaries are only read."""

import io
import posixpath
import re
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

from elftools.elf.elffile import ELFFile
from macholib.mach_o import LC_RPATH
from macholib.MachO import MachO

from support.packaging.files import Files

_ELF = b"\x7fELF"
_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")  # for one processor, and for several
# What macOS has, and what every wheel for Linux may take for granted.
_OF_THE_SYSTEM = re.compile(
    r"/usr/lib/.*|/System/Library/.*"
    r"|(lib(c|dl|m|pthread|rt|util|gcc_s|stdc\+\+)|ld-linux[\w-]*)\.so\.\d"
)
_OWN_FOLDER = re.compile(r"^(\$ORIGIN|@loader_path)")


class Needs(NamedTuple):
    libraries: list[str]
    search_path: list[str]


def is_binary(data: bytes) -> bool:
    return data.startswith((_ELF, *_MACH_O))


def libraries_of(name: str, data: bytes) -> Iterator[tuple[str, list[str]]]:
    """Each that is not the system's, with the paths beside the binary at which it is sought."""
    needs = _elf_needs(data) if data.startswith(_ELF) else _mach_o_needs(data)
    for library in needs.libraries:
        if _OF_THE_SYSTEM.fullmatch(library):
            continue
        wanted = library.removeprefix("@rpath/")
        places = [wanted] if "/" in wanted else [f"{each}/{wanted}" for each in needs.search_path]
        folder = posixpath.dirname(name)
        near = (folder + _OWN_FOLDER.sub("", each) for each in places if _OWN_FOLDER.match(each))
        yield library, list(map(posixpath.normpath, near))


def missing_libraries(files: Files) -> list[str]:
    return [
        f"{library} for {name}"
        for name, data in files.items()
        if is_binary(data)
        for library, places in libraries_of(name, data)
        if not files.keys() & set(places)
    ]


def _elf_needs(data: bytes) -> Needs:
    needs = Needs([], [])
    for segment in ELFFile(io.BytesIO(data)).iter_segments("PT_DYNAMIC"):
        for tag in segment.iter_tags():
            if tag.entry.d_tag == "DT_NEEDED":
                needs.libraries.append(tag.needed)
            elif tag.entry.d_tag in ("DT_RPATH", "DT_RUNPATH"):
                needs.search_path.extend((getattr(tag, "rpath", "") or tag.runpath).split(":"))
    return needs


def _mach_o_needs(data: bytes) -> Needs:
    needs = Needs([], [])
    with tempfile.NamedTemporaryFile() as file:  # macholib reads only from a path
        file.write(data)
        file.flush()
        headers = MachO(file.name, allow_unknown_load_commands=True).headers
    for header in headers:
        needs.libraries.extend(library for _, _, library in header.walkRelocatables())
        paths = (text for command, _, text in header.commands if command.cmd == LC_RPATH)
        needs.search_path.extend(path.rstrip(b"\0").decode() for path in paths)
    return needs
