"""A value can't be printed by accident: not by a printer, and not by `repr`."""

import dataclasses
import importlib
import pkgutil
import re
from pathlib import Path

from mypy import api as mypy

import kubectl_safeapply
from harness.canaries import find_canary

SOURCE = Path(kubectl_safeapply.__file__).parent
# These have a field of a type that could hold a value, but are given only what is safe.
SAFE_BY_CONTENT = {"MaskedChange", "DetailedResult", "Entry", "Kind", "Result", "Trust"}


def test_only_the_masking_code_makes_what_printers_take():
    makers = [
        path.relative_to(SOURCE).as_posix()
        for path in SOURCE.rglob("*.py")
        if re.search(r"\b(Masked|Revealed)\(|cast\((Masked|Revealed)", path.read_text())
    ]
    assert makers == ["secrecy/showing/masking.py"]


def test_mypy_refuses_a_raw_object_to_every_printer(tmp_path):
    program = tmp_path / "careless.py"
    program.write_text(
        "from kubectl_safeapply.objects import Object\n"
        "from kubectl_safeapply.output import documents, formats\n"
        "from kubectl_safeapply.secrecy.showing import masking\n"
        "from kubectl_safeapply.secrecy.finding.findings import Findings\n"
        "raw: Object = {}\n"
        "documents.to_yaml(raw)\n"
        "documents.to_json(raw)\n"
        "formats.Format().render([raw], as_list=False)\n"
        "masking.MaskedChange(raw, None)\n"
        "documents.to_yaml(masking.mask_object(Findings(raw)))\n"
    )
    config = f"--config-file={SOURCE.parent / 'setup.cfg'}"
    report = mypy.run([config, f"--cache-dir={SOURCE.parent / '.mypy_cache'}", str(program)])[0]
    assert re.findall(r"careless.py:(\d+): error", report) == ["6", "7", "8", "9"]


def classes_with_fields():
    for module in pkgutil.walk_packages([str(SOURCE)], "kubectl_safeapply."):
        if not module.name.endswith("__main__"):
            for cls in vars(importlib.import_module(module.name)).values():
                if isinstance(cls, type) and cls.__module__ == module.name:
                    if dataclasses.is_dataclass(cls):
                        yield cls, {each.name: each.type for each in dataclasses.fields(cls)}
                    elif hasattr(cls, "_fields"):
                        yield cls, cls.__annotations__


def test_no_class_shows_an_object_or_bytes_in_its_repr():
    checked, showing = set(), set()
    for cls, types in classes_with_fields():
        risky = {name for name, kind in types.items() if re.search(r"\bAny\b|\bbytes\b", str(kind))}
        if risky and cls.__name__ not in SAFE_BY_CONTENT:
            checked.add(cls.__name__)
            if find_canary(
                repr(cls(**{name: "CANARY" if name in risky else "" for name in types}))
            ):
                showing.add(cls.__name__)
    assert checked >= {"Applied", "HandOver", "Memory", "Reply", "Response"}
    assert showing == set()
