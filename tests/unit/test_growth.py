"""Work that once grew with the square of its input. Steps are counted, as times are unsteady."""

import pytest

from harness.builders import secret
from harness.counting import lines_run
from harness.finding import stripped_of
from kubectl_safeapply.kube.pointers import paths_below, paths_by_pointer
from kubectl_safeapply.kube.schemas import SECRET_SCHEMA, UNKNOWN
from kubectl_safeapply.merge.create_only import with_live_values
from kubectl_safeapply.merge.normal_forms import canonical_quantity, parse_quantity
from kubectl_safeapply.scan.drift import _drifted_fields


def pointers_into(size):
    obj = {"env": [{"name": f"n{at}", "value": "x"} for at in range(size)]}
    ways = (str, "[name=n{}]".format)
    return obj, [("env", way(at), "value") for at in range(size) for way in ways]


def all_pointers(size):
    obj, pointers = pointers_into(size)
    assert len(paths_below(obj, pointers)) == size
    assert all(len(paths) == 1 for paths in paths_by_pointer(obj, pointers).values())
    with_live_values(obj, obj, pointers, UNKNOWN)


def drift(size):
    live = secret(data={f"k{at}": "eA==" for at in range(size)})
    record = stripped_of(live)
    owned = {"f:data": {f"f:k{at}": {} for at in range(size)}}
    live["metadata"]["managedFields"] = [{"manager": "a", "fieldsV1": owned}]
    assert len(list(_drifted_fields(record, live, SECRET_SCHEMA))) == size


@pytest.mark.parametrize("work", [all_pointers, drift])
def test_ten_times_the_size_takes_at_most_twelve_times_the_steps(work):
    work(1)  # fills the caches
    assert lines_run(work, 300) <= 12 * lines_run(work, 30)


def test_a_quantity_of_very_many_digits_is_handled():
    assert parse_quantity("1" * 200_000 + "x") is None
    assert canonical_quantity("1" * 6000).startswith("1111")
