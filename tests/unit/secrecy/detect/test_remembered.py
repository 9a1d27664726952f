import json

import pytest

from harness.builders import MARKER, RECORD, config_map, deployment
from harness.planning import plan_for, stored
from kubectl_safeapply.kube.annotations import PUBLIC
from kubectl_safeapply.kube.objects import with_annotation, with_metadata
from kubectl_safeapply.secrecy.mask.objects import mask_object
from kubectl_safeapply.secrecy.record.format import GUESSED, read_record, same_record

R, P = "<redacted>", "copper-falcon-33"


def settings(password, **more):
    return config_map(data={"app.ini": f"user = a\npassword = {password}\n", **more})


def shown(obj, live):
    plan = plan_for(obj, live)
    return with_annotation(mask_object(plan.findings.of(plan.after)), RECORD, None)


def first_release(obj, redacted):
    record = with_metadata(redacted, creationTimestamp=MARKER)
    return with_annotation(stored(obj), RECORD, json.dumps(record))


def test_the_record_redacts_the_whole_string_and_notes_that_it_was_a_guess():
    record = read_record(stored(settings(P, license="a"), "ConfigMap:/data/license"))
    assert record["data"] == {"app.ini": R, "license": R}
    assert record["metadata"]["annotations"] == {GUESSED: "/data/app.ini"}


def test_every_guess_is_noted_so_that_no_word_list_decides_what_a_record_means():
    record = read_record(stored(deployment(env={"DB_PASSWORD": P})))
    assert record["metadata"]["annotations"] == {
        GUESSED: "/spec/template/spec/containers/0/env/0/value"
    }


@pytest.mark.parametrize("name", ["DB_PASSWORD", "UPSTREAM"])
def test_a_record_with_no_note_keeps_its_variables_hidden_whatever_they_are_called(name):
    live = first_release(deployment(env={name: P}), deployment(env={name: R}))
    assert shown(deployment(env={name: "true"}), live)["spec"] == deployment(env={name: R})["spec"]


def test_a_named_variable_is_not_lifted_by_a_public_annotation():
    obj = deployment(env={"A": P}, annotations={PUBLIC: "/spec"})
    live = stored(
        deployment(env={"A": P}), "Deployment:/spec/template/spec/containers/0/env/0/value"
    )
    assert shown(obj, live)["spec"] == deployment(env={"A": R})["spec"]


def test_a_guess_is_made_anew_and_a_named_field_is_remembered():
    live = stored(settings(P, license="a"), "ConfigMap:/data/license")
    for _ in range(2):
        assert shown(settings(P, license="b"), live)["data"] == settings(R, license=R)["data"]
        live = plan_for(settings(P, license="b"), live).after
    assert shown(settings("$(FROM_A_SECRET)"), live)["data"] == settings("$(FROM_A_SECRET)")["data"]


def test_a_named_file_stays_hidden_whole_though_it_also_holds_a_guess():
    live = stored(settings(P), "ConfigMap:/data/app.ini")
    assert shown(settings(P), live)["data"] == {"app.ini": R}


def test_a_named_variable_stays_hidden_when_no_guess_would_hide_its_new_value():
    flag = "Deployment:/spec/template/spec/containers/0/env/0/value"
    live = stored(deployment(env={"DB_PASSWORD": P}), flag)
    later = shown(deployment(env={"DB_PASSWORD": "/var/x"}), live)
    assert later["spec"] == deployment(env={"DB_PASSWORD": R})["spec"]


def test_a_named_value_stays_hidden_under_a_new_name():
    live = stored(config_map(data={"a": P}), "ConfigMap:/data/a")
    renamed = plan_for(config_map(data={"b": P}), live).after
    assert read_record(renamed)["data"] == {"b": R}
    assert shown(config_map(data={"b": "other"}), renamed)["data"] == {"b": R}


@pytest.mark.parametrize(
    ("obj", "redacted"),
    [
        (settings(P), config_map(data={"app.ini": R})),
        (deployment(env={"TOKEN_CMD": "cat a"}), deployment(env={"TOKEN_CMD": R})),
        (deployment(env={"DB_PASSWORD": "true"}), deployment(env={"DB_PASSWORD": R})),
    ],
)
def test_what_the_first_release_redacted_stays_hidden(obj, redacted):
    live = first_release(obj, redacted)
    for _ in range(2):
        body = {key: value for key, value in shown(obj, live).items() if key != "metadata"}
        assert body == {key: value for key, value in redacted.items() if key != "metadata"}
        live = plan_for(obj, live).after


def test_an_empty_note_of_guesses_is_the_same_as_none():
    record = read_record(stored(config_map(data={"a": P}), "ConfigMap:/data/a"))
    assert same_record(record, with_annotation(record, GUESSED, ""))
