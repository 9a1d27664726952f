"""A value can't be printed by accident: not by a printer, and not by `repr`."""

import collections.abc
import dataclasses
import importlib
import pkgutil
import re
import typing
from pathlib import Path
from urllib.parse import SplitResult

from mypy import api as mypy

import kubectl_safeapply
from harness.canaries import find_canary

SOURCE = Path(kubectl_safeapply.__file__).parent
# These show text or JSON in their `repr`, and are given only names, paths, settings, our own
# messages or masked objects. Any other class that could hold a value must hide its fields.
SAFE_BY_CONTENT = {
    "cluster": "Catalog ChosenEntries Connection WriteOptions",
    "deletion": "Scope Spared",
    "kube": "Address Demand ObjectRef Owner Read Resource WorkloadKind",
    "manifests": "Lines",
    "merge": "Entry",
    "move": "Remark",
    "network": "NetworkFailure Trust",
    "options": "ApplyOptions Deletion",
    "output": "Format PlanPrinter",
    "plan": "Kind Pending",
    "restart": "StillHeld _DataChange",
    "results": "Circumstances Coverage DetailedResult Drift FieldDrift Finding HiddenField Place "
    "Result Rewrite Unreadable",
    "scan": "Selection _Seen _Source",
    "secrecy": "MaskedChange Match OwnFormats Rule Rules SensitiveField TextRule _ItemName _Place",
    "write": "Failed NotApplied",
}


def test_only_the_masking_code_makes_what_printers_take():
    makers = [
        path.relative_to(SOURCE).as_posix()
        for path in SOURCE.rglob("*.py")
        if re.search(r"\b(Masked|Revealed)\(|cast\((Masked|Revealed)", path.read_text())
    ]
    assert makers == ["secrecy/mask/objects.py"]


def test_mypy_refuses_a_raw_object_to_every_printer(tmp_path):
    program = tmp_path / "careless.py"
    program.write_text(
        "from kubectl_safeapply.kube.paths import Object\n"
        "from kubectl_safeapply.output import documents\n"
        "from kubectl_safeapply.secrecy.mask import objects as masking\n"
        "from kubectl_safeapply.secrecy.detect.findings import Findings\n"
        "raw: Object = {}\n"
        "documents.to_yaml(raw)\n"
        "documents.to_json(raw)\n"
        "documents.Format().render([raw], as_list=False)\n"
        "masking.MaskedChange(raw, None)\n"
        "documents.to_yaml(masking.mask_object(Findings(raw)))\n"
    )
    config = f"--config-file={SOURCE.parent / 'setup.cfg'}"
    report = mypy.run([config, f"--cache-dir={SOURCE.parent / '.mypy_cache'}", str(program)])[0]
    assert re.findall(r"careless.py:(\d+): error", report) == ["6", "7", "8", "9"]


def all_classes():
    for module in pkgutil.walk_packages([str(SOURCE)], "kubectl_safeapply."):
        if not module.name.endswith("__main__"):
            for cls in vars(importlib.import_module(module.name)).values():
                if isinstance(cls, type) and cls.__module__ == module.name:
                    yield cls


def fields_of(cls):
    if dataclasses.is_dataclass(cls):
        return {each.name: each.type for each in dataclasses.fields(cls)}
    return typing.get_type_hints(cls) if hasattr(cls, "_fields") else {}


def could_be_a_value(kind):
    """Whether a field of this type shows any text. One of our own classes answers for itself."""
    if typing.get_origin(kind) in (typing.Literal, collections.abc.Callable):
        return False
    kind = getattr(kind, "__supertype__", kind)
    return kind in (str, bytes, typing.Any, SplitResult) or any(
        map(could_be_a_value, typing.get_args(kind))
    )


def shows_a_value(cls):
    fields = fields_of(cls)
    filled = {name: "CANARY" if could_be_a_value(kind) else None for name, kind in fields.items()}
    if dataclasses.is_dataclass(cls):
        instance = object.__new__(cls)
        vars(instance).update(filled)
    else:
        instance = cls(**filled)
    return bool(find_canary(repr(instance)))


def test_no_class_shows_text_in_its_repr_unless_that_is_known_to_be_safe():
    showing = {
        (cls.__module__.split(".")[1], cls.__name__)
        for cls in all_classes()
        if fields_of(cls) and shows_a_value(cls)
    }
    safe = {(part, name) for part, names in SAFE_BY_CONTENT.items() for name in names.split()}
    assert showing == safe


def test_a_class_without_declared_fields_shows_none_of_its_attributes():
    others = {
        cls.__name__: cls
        for cls in all_classes()
        if not fields_of(cls) and cls.__new__ is object.__new__
    }
    assert others.keys() >= {"Backup", "Findings", "KnownValues", "Manifest", "Target"}
    for name, cls in others.items():
        # It has no attributes yet, so a `repr` that reads one fails. click's show only names.
        if not cls.__repr__.__qualname__.startswith(("Command.", "Parameter.")):
            assert name in repr(object.__new__(cls))


def test_no_package_hides_a_public_name():
    """Importing `kubectl_safeapply.apply` as a package would replace the function of that name."""
    modules = {module.name for module in pkgutil.iter_modules([str(SOURCE)])}
    assert modules.isdisjoint(kubectl_safeapply.__all__)
