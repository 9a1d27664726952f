import pytest

from harness.builders import config_map, deployment, secret
from kubectl_safeapply.errors import InputError
from kubectl_safeapply.kube.annotations import CREATE_ONLY, PUBLIC, RECREATE, SENSITIVE, WAVE
from kubectl_safeapply.kube.objects import annotations
from kubectl_safeapply.manifests.rules_file import parse_rules
from kubectl_safeapply.secrecy.detect.findings import Findings
from kubectl_safeapply.secrecy.detect.knowledge import Knowledge
from kubectl_safeapply.secrecy.mask.objects import mask_object

OBJECT = secret("harbor-core", namespace="ci", labels={"app": "harbor"}, annotations={"a/b": "1"})


def rules(text):
    return Knowledge(rules=parse_rules(text, "rules.yaml", pytest.fail))


@pytest.mark.parametrize(
    ("match", "holds"),
    [
        ("{}", True),
        ('{kind: Secret, name: "harbor-*", namespace: c?}', True),
        ("{kind: secret}", True),
        ('{labels: {app: "har*"}, annotations: {"a/*": "1"}}', True),
        ("{kind: Secret, name: harbor}", False),
        ("{namespace: prod}", False),
        ("{labels: {app: harbor, tier: '*'}}", False),
    ],
)
def test_a_rule_annotates_what_it_matches(match, holds):
    annotated = rules(f"rules:\n- match: {match}\n  create-only: [/data/a]").annotated(OBJECT)
    assert annotations(annotated) == {"a/b": "1", **({CREATE_ONLY: "/data/a"} if holds else {})}


def test_rules_add_to_each_other_and_to_the_manifest():
    text = """
    rules:
    - {match: {}, sensitive: [/data/a, /data/b], public: /data/c}
    - {match: {}, sensitive: "/data/d, /data/a"}
    """
    annotated = rules(text).annotated(config_map(annotations={SENSITIVE: "/data/b\n"}))
    assert annotations(annotated) == {SENSITIVE: "/data/b,/data/a,/data/d", PUBLIC: "/data/c"}


def test_the_last_rule_sets_the_wave_over_the_manifests_own():
    text = """
    rules:
    - {match: {}, wave: 3, recreate: "True"}
    - {match: {}, wave: -1}
    """
    annotated = rules(text).annotated(config_map(annotations={WAVE: "5"}))
    assert annotations(annotated) == {WAVE: "-1", RECREATE: "true"}


def test_a_rule_or_a_sensitive_field_that_matches_nothing_gets_a_warning():
    given = rules(
        "rules:\n- {match: {kind: Job}, public: /a}\n- {match: {}, sensitive: [/data/a, /data/b]}"
    )
    for obj in (config_map(data={"a": "1"}), config_map()):
        given.annotated(obj)
    warnings = []
    given.warn_of_unmatched(warnings.append)
    assert warnings == [
        "rules.yaml:2: the rule matches no object",
        "rules.yaml:3: the sensitive field /data/b matches nothing",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rule: []", "rules.yaml:1: the rules file has the unknown key rule; did you mean rules?"),
        ("- match: {}", "rules.yaml:1: the rules file must be a map of "),
        ("rules: [{match: {}, wave: 1.5}]", "rules[0].wave must be a whole number"),
        ("rules: [{match: {}, recreate: always}]", "rules[0].recreate must be true or false"),
        ("rules: {match: {}}", "rules.yaml:1: rules must be a list"),
        (
            "rules:\n- match: {}\n  createOnly: /a",
            ":3: rules[0] has the unknown key createOnly; did",
        ),
        ("rules:\n- match:\n    names: a\n  public: /a", ":3: rules[0].match has the unknown key"),
        ("rules:\n- public: /a", "rules.yaml:2: rules[0] has no match"),
        ("rules:\n- match: {}", "rules.yaml:2: rules[0] does nothing"),
        (
            "rules:\n- match: {name: 7}\n  public: /a",
            ":2: rules[0].match.name must be text; put it",
        ),
        ("rules:\n- match: {}\n  public: [data.a]", ":3: rules[0].public must hold JSON Pointers"),
        ("rules:\n- match: {}\n  public:", "rules.yaml:3: rules[0].public must be text"),
        ("rules:\n- match: {}\n  sensitive: /a\n  sensitive: /b", "rules.yaml:4"),
        ("rules:\n- match: {name: *-db}", "rules.yaml:2"),
        (
            "credentials:\n  patterns:\n  - a\n  - (?=b)",
            ":4: credentials.patterns[1] is not a regular",
        ),
        ("credentials: {patterns: ['a*']}", "credentials.patterns[0] matches an empty text"),
        ("credentials: {name: [a]}", "credentials has the unknown key name; did you mean names?"),
        ("CANARY9x8y7z: a", "the rules file has an unknown key"),
    ],
)
def test_a_fault_is_named_with_its_line(text, message):
    with pytest.raises(InputError) as raised:
        rules(text)
    assert message in str(raised.value)


def test_the_users_own_formats_are_found_in_fields_flags_and_texts():
    def around(x, token):
        files = {"a.ini": f"acme_licence_no = {x}\n", "b.yaml": f"acmeLicenceNo:\n  value: {x}\n"}
        return [
            deployment(env={"A_LICENCE_NO": x}, container={"args": [f"--a-licence-no={x}", token]}),
            config_map(data=files | {"A_LICENCE_NO": x, "note": f"é {token}.", "LICENCE_NO": "1"}),
        ]

    given = rules("credentials:\n  names: ['*_LICENCE_NO']\n  patterns: ['acme-[0-9a-z]{5}']")
    masked = [mask_object(Findings(obj, given)) for obj in around("x1", "acme-abcde")]
    assert masked == around("<redacted>", "<redacted>")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("credentials: {names: [\u201cLICENCE\u201d]}", "credentials.names has curly quotes"),
        ("credentials: {patterns: \u2018acme_\\w+\u2019}", "credentials.patterns has curly quotes"),
        ("rules: [{match: {name: \u201edb\u201c}, wave: 1}]", "match.name has curly quotes"),
        ("rules: [{match: {labels: {\u201ca\u201d: b}}, wave: 1}]", "labels has curly quotes"),
        ("credentials:\n  names: LICENCE, PIN", "has a space or a comma in a name"),
    ],
)
def test_text_that_could_never_match_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        rules(text)
