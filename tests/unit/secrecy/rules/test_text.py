"""Each row is a text as people write it, with what must be hidden between « and »."""

import base64
import random
import re
import string

import pytest

from harness.builders import config_map
from harness.finding import find_sensitive
from kubectl_safeapply.secrecy.detect.input_checks import input_problems
from kubectl_safeapply.secrecy.mask.objects import mask_text
from kubectl_safeapply.secrecy.rules.guesser import BUILT_IN

PEM = "-----BEGIN RSA PRIVATE KEY-----\n«MIIEowIBAAK\nbm90IGEga2V5»\n-----END RSA PRIVATE KEY-----"
ROWS = {
    "pair": [
        "[db]\nuser = app\npassword = «§»\nport = 5432\n",
        "db:\n  client_secret: «§»\n  host: db\n",
        "db:\r\n  password: «§»\r\n  host: db\r\n",
        "\ufeffpassword=«§»",
        "- password: «§»\n  user: a",
        'password = "«§»"  # rotate it\nuser = "a"',
        "api-key = '«§»'\n",
        '{"user":"a","token":"«§»","port":1}',
        '{\n  "password": "«§»",\n  "user": "a"\n}',
        r'{"conf":"{\"password\":\"«§»\",\"user\":\"a\"}"}',
        r'{"conf": "user=a\npassword=«§»\nport=1"}',
        "db: {user: a, password: «§», port: 1}",
        "db: {password: «§»}",
        'output { es { user => "a" password => "«§»" } }',
        "spring.datasource.password=«§»\nspring.datasource.username=a",
        "export DB_PASSWORD=«§»\nrun",
        'export STRIPE_KEY="«§»"',
        "PGPASSWORD=«§» psql -h db",
        "cd /; PGPASSWORD=«§» psql",
        'echo "password=«§»" >> /etc/app.conf',
        "echo ${DB_PASSWORD:-«§»}",
        "Server=db;User Id=a;Password=«§»;Encrypt=true",
        "Password=«§»;Server=db",
        "AccountName=a;AccountKey=«§»;EndpointSuffix=example.com",
        "host=db password=«§» sslmode=require",
        'PlainLoginModule required username="a" password="«§»";',
        "requirepass «§»\nport 6379",
        "[OUTPUT]\n    HTTP_User a\n    HTTP_Passwd «§»\n",
        "machine example.com login a password «§»",
        'proxy_set_header X-Api-Key "«§»";',
        "define('DB_PASSWORD', '«§»');",
        "$config['smtp_pass'] = '«§»';",
        "CREATE USER a WITH PASSWORD '«§»';",
        "CREATE USER 'a'@'%' IDENTIFIED BY '«§»';",
        "# password: «§»",
        "//registry.example.com/:_authToken=«§»",
        "headers:\n  Authorization: Token «§»\n",
        'curl -H "X-Auth-Token: «§»" http://api',
        "cloud.auth: «elastic:§\n  stats auth admin:§»",
        '"X-Token: «§»" https://db',
        "password:\n  «§»\nuser: a",
        "api_keys:\n- «§\n- §»\nuser: a",
        '{"api_keys": ["«§", "§»"], "user": "a"}',
        "password: «12345»",
        "password: «/Zq8vLm2x»",
        "password: «$ecret1»",
        "password: «${DB_PASSWORD:hunter2}»",
        "password: «correct horse battery»\nuser: a",
        'password = «a;b#c "d"»\nuser = a',
        r'password: "«a \" b»"',
        "password: '«it''s a b»'",
        r"PASSWORD='«it'\''s a b»' run",
        'password = «"a" b c»\nuser = a',
        'password: "«one\n  two»"\nuser: a',
        "password: «one\n  two»\nuser: a",
        "password=«one\\\ntwo»\nuser=a",
        "password: |\n  «one\n\n  two»\nuser: a",
        "a:\n  - token: >-\n      «one\n      two»\n    user: a",
        'password = """«one\ntwo»"""\nuser = "a"',
        "password = <<EOT\n«one\ntwo»\nEOT\nuser = 1",
        'password="«never closed»\nuser=a',
        "key: «edd1c9f034335f136f87ad84b625c8f1»\nrole: admin",
        "routing_key: «correct-horse-battery»",
        "Server=db;UID=a;PWD=«§»;",
        'db.createUser({user: "a", pwd: "«§»"})',
        'db.auth("root", "«§»")',
        'KEY = os.environ.get("SECRET_KEY", "«§»")',
        "SET PASSWORD = PASSWORD('«§»');",
        "ALTER USER a IDENTIFIED BY «§»;",
        "cloud.auth: «elastic:§»",
        "  stats auth «admin:§»",
        "proxy_set_header X-Api-Key «correct-horse-battery»;",
        'set $token "«§»";',
        '{default_pass, <<"«§»">>}',
        'PlainLoginModule required user_admin="«§»";',
        "user app on ~* >«§» +@all",
        "redis-cli ACL SETUSER app on '>«§»' ~*",
        '1) "user app on #«' + "9f" * 32 + '» ~* +@all"',
        "acl ok hdr_sub(x-api-key) eq «§ §»",
        'SECRET = env("SECRET_KEY", default="«§»")',
        "PASSWORDS=«admin:swordfish,app:$APP_PASSWORD»",
        "ACCESS_TOKEN_SECRET=«access_5f4dcc3b5aa765d6»",
        "OAUTH_SECRET=«oauth-copper-falcon»",
        "DB_CREDS=«db_user/s3cret»",
        'PASSWORD="«$(cat /x)§»"',
        "FLASK_KEY=«supersecretkey»",
        "MAILING_LIST_PASSWORD=«x»",
        "GPG_SECRET=«correct horse battery staple again»",
        "user app >«§» on >«§» +@all",
        'http-request deny unless { url_param(apiKey) "«§»" }',
        "acl ok req.hdr(X-Api-Key) -m str «§»",
        "export PASSWORD=«$(echo § | base64 -d)» && run",
        "BASIC_PASSWORD=«${USER}:§»",
        "12:00:01 INFO config DB_PASSWORD: «§»",
        "+DB_PASSWORD: «two § words»",
        'echo "using the password: «§»" >> log',
        "tokens:\n- «§»\nport: 1",
    ],
    "markup": [
        "HEADER_NAME=X-Api-Key\nHEADER_VALUE=«§»",
        '{"type": "password", "value": "«§»"}',
        "<name>db.password</name><description>a</description><value>«§»</value>",
        "<user>a</user>\n<password>«§»</password>",
        '<Password type="plain">\n  «§»\n</Password>',
        "<password><![CDATA[«a<b c»]]></password>",
        '<entry key="db.password">«§»</entry>',
        '<property name="password" value="«§»"/>',
        "<name>fs.s3a.secret.key</name>\n<value>«§»</value>",
        "env:\n- name: DB_PASSWORD\n  value: «§»\n- name: MODE\n  value: a",
        '[{"name": "API_TOKEN", "value": "«§»"}]',
    ],
    "flag": [
        "--db-password=«§»",
        "--db-password=«a b c»",
        "--user=a --token «§» --verbose",
        "java -Xmx1g -Dapi.key=«§» -jar a.jar",
        'run --password "«a b»" --user a',
        "run \\\n  --pass=«§» \\\n  --user=a",
        'args: ["--token", "«§»"]',
        "args:\n- --token\n- «§»\n- --verbose",
        "curl -s --user a:«§» http://api",
        "curl -u 'a:«b c»' http://api",
        "mysql -u a -p«§» shop",
        "redis-cli -h cache -a «§» ping",
        "kubectl create secret generic db --from-literal=dsn=«§» -n shop",
        "erl -setcookie «§»",
        "curl -su a:«§» http://api",
        "sentinel auth-pass main «§»",
        "mc alias set store $URL admin «§»",
        "vault login «§»",
        "openssl pkcs12 -export -passout pass:«§»",
        "echo «§» | docker login --password-stdin",
    ],
    "url": [
        "postgres://shop:«§»@db/shop",
        r'{"dsn":"postgres:\/\/shop:«§»@db\/shop"}',
        "redis://:«§»@cache:6379",
        "postgres://shop:«p@ss/w:rd x»@db/shop",
        "url = amqp://a:«p@ss»@mq/vhost # the queue",
        "nats://a:«§»@one:4222,nats://a:«§»@two:4222",
        '{"dsn":"mysql://a:«§»@db","to":"a@example.com"}',
        "https://«0123456789abcdef0123»@errors.example.com/1",
        "a:«§»@tcp(db:3306)/shop",
        "a:«§»@(db:3306)/",
        "system/«§»@db:1521/shop",
        "nats://«§»@mq:4222",
        "jdbc:oracle:thin:a/«§»@db:1521/shop",
        "https://api.example.com/v1?token=«§»&page=2",
        "jdbc:postgresql://db/shop?user=a&password=«§»",
    ],
    "webhook": [
        "https://hooks.slack.com/services/«T0A1B2C3D/B4E5F6G7H/§»",
        "slack_api_url: https://chat.example.com/in/«copper-falcon-33»\nchannel: a",
    ],
    "header": ["sends Bearer «copper-falcon-33» along", "Basic «YTpodW50ZXIy»"],
    "private-key": [
        f"before\n{PEM}\nafter",
        PEM.replace("\n", "\\n"),
        "-----BEGIN PRIVATE KEY-----\n«MIIEvQIBADANBgkqhkiG9w0B»\nuser: a",
    ],
    "token": [
        "ghp_«" + "a1B" * 12 + "»",
        "use glpat-«" + "a1" * 10 + "».",
        "admin:$2y$«10$abcdefghijklmnopqrstuv»",
        "eyJ«hbGciOiJIUzI1NiJ9.eyJzdWIiOiJhIn0.c2lnbmF0dXJl»",
    ],
}
HARMLESS = [
    "password: $(DB_PASSWORD)",
    "password = ${DB_PASSWORD}  # from the Secret",
    'password: "{{ .Values.password }}"',
    "password: {{ .Values.password | quote }}",
    "token: ${env:TOKEN}",
    'PGPASSWORD="$DB_PASSWORD" psql',
    "PGPASSWORD=$DB_PASSWORD psql shop",
    "TOKEN=$(cat /var/run/token)",
    'token = os.environ["TOKEN"]',
    "Authorization: Bearer ${TOKEN}",
    'password: ""\ntoken:\nsecret = \nuser: a',
    "password:\n  secretKeyRef:\n    name: db\n",
    '{"credentials": {"user": "a"}, "token": null, "password": false}',
    "password_file: /etc/db/password\ntoken_ttl: 30\nsecret_name: db\npassword_cmd: cat x",
    "private_key: /etc/tls/tls.key\ntoken: /var/run/secrets/token",
    "--use-token true --no-password db --password-stdin --token --verbose --tls-secret=web-tls",
    "proxy_pass http://backend;\nproxy_pass $backend$request_uri;",
    "time_key time\nkey: app.kubernetes.io/name\nmax_tokens: 4096",
    'read -p "Enter the password: " x && echo "done"',
    "# The token: see the manual for how to get one\n# Set the password here",
    'if token == "a": pass',
    "image: example/vault-token:1.2\nrole: arn:aws:secretsmanager:eu:1:secret:db",
    "postgres://shop:$(DB_PASSWORD)@db/shop https://a@example.com http://db:8080/to?a@b",
    "mysql://${env:USER}:${env:PASSWORD}@db and ssh://git@example.com:22/a",
    "https://hooks.example.com/alerts https://github.com/a/webhook/blob/0123abcd/README",
    "mkdir -p /data && mysql -p -h db && curl -u $USER:$PASSWORD http://api",
    "<password></password><token>${TOKEN}</token><secret/> and <password> alone",
    "-----BEGIN CERTIFICATE-----\nMIIEowIBAAKCAQEA\n-----END CERTIFICATE-----",
    "Basic authentication and Bearer tokens; npm_config_registry_of_the_whole_big_organisation",
    "replacement: <redacted>",
    "SINK_HASH_KEY=simple-e2e-output\nsecret: kv/data/shop\n--initial-cluster-token=etcd-cluster",
    'cost_per_token: 1.2e-06\ntoken: 0.5\npassFlag = "password"\n"apiKey": "{env:API_KEY}"',
    "password <The API key of your account>",
    """get(f"https://a/b?token={tok}", {"Authorization": "Bearer {}".format(token)})""",
    """echo a\ncurl -d '{"password":"'"$PASSWORD"'"}' a""",
    'echo a\nsed -i "s/password=.*/password=$PASSWORD/" f',
    'TOKEN=$(echo -n "admin:${PASSWORD}" | base64)\nPASSWORD=${PASSWORD:-$(cat /run/pw)}',
    "clientSecret: $oidc-secret:clientSecret\nsecrets: inherit",
    "# ===== CREDENTIALS ========\nstatusKey=collectors\nmaxPrefixTokensToMatch: 262144",
    "docker-pullable://example/rollouts-demo@sha256:12 ELBSecurityPolicy-TLS13-1-2-2021-06",
    "arn:aws:iam::123456789012:role/Role1-5PzVlTnTahNcZq8vLm2x",
    "cannot get token: connection refused\nPassword for the database user",
    'echo "PASS: the list is empty"\npwd >&2\noc sa get-token shop-image-puller',
    "TOKEN=`kubectl get secret a`\nrun && TOKEN=$(\n  vault read a) && run",
    'mysql -p$$ROOT_PASSWORD\nrun --creds "AWS:$ECR_TOKEN"\ntoken: $slack-token',
    'url = f"postgres://{user}:{password}@db"\nauth_token = f"Bearer {tok}"',
    "password: {% if a %}{{ b }}{% endif %}\npassword: <your-password>\ntoken: string",
    '{"getToken": "ro", "createToken": "rw", "access_token": true}")',
    'sed -i "s|HOST_IP|${HOST_IP?}|g" a.json',
    '<path d="M1 2 V86.5h-31V58.3h31V9.6L-413.7,0L-413.7,0z"/>',
    '"kid": "Zq8vLm2xKp4wTr7yHb3nQe5d"\naccess_key_id = AKIAA1A1A1A1A1A1A1A1',
    "docker.io/example/sealed-secrets-controller:v0.19.1",
    "acl any url_param(apiKey) -m found\nacl web hdr(host) example.com",
    "app['db_password'] = ENV['DB_PASSWORD']\ncurl -u a:$(< /run/password) http://api",
    "PASSWORD=$(cat /a | tr -d x)\nPWD=/home/app",
    "password_encryption = scram-sha-256\nACCESS_TOKEN_LIFESPAN=5m\npasswordSecret: db-creds",
    "password = args.password\nsecrets:\n- db-login-01\nkubectl get secret db-login-01",
    "http://alertmanager-webhook:8080/api/team-k8s-prod example/app@sha256:12/",
]
CASES = [(rule, row) for rule, rows in ROWS.items() for row in rows]


def written(row, password):
    return re.sub("[«»]", "", row).replace("§", password)


def masked(row):
    return re.sub("«[^»]*»", "<redacted>", row)


@pytest.mark.parametrize("password", ["Zq8vLm2xKp4w", "copper-falcon-33", "9f86d081884c7d65"])
@pytest.mark.parametrize(("rule", "row"), CASES)
def test_only_the_credential_is_hidden(rule, row, password):
    text = written(row, password)
    assert mask_text(text) == masked(row)
    assert BUILT_IN.in_text(text).detector == rule


@pytest.mark.parametrize("text", HARMLESS)
def test_text_with_no_credential_is_unchanged(text):
    assert mask_text(text) == text


def is_refused(text):
    obj = config_map(data={"file": text})
    return any(
        "placeholder" in problem.text for problem in input_problems(obj, find_sensitive(obj))
    )


@pytest.mark.parametrize(("_rule", "row"), CASES)
def test_masked_text_stays_as_it_is_and_is_refused_as_input(_rule, row):
    assert mask_text(masked(row)) == masked(row)
    assert is_refused(masked(row))
    assert is_refused(masked(row).replace("<redacted>", "<redacted> (after)"))


@pytest.mark.parametrize(
    "text",
    [
        '{"a "token": null, "password": false}',
        '. password: API_KEY=""q\n  user: a',
        """<a name="password" value="Zq8vLm2xKp4w"'>""",
    ],
)
def test_masking_a_broken_text_again_changes_nothing(text):
    assert mask_text(mask_text(text)) == mask_text(text)


def random_file(rng, rows):
    password = "x7" + "".join(rng.choices(string.ascii_letters + string.digits + "-_", k=14))
    lines = [rng.choice(HARMLESS) for _ in range(rng.randint(0, 6))]
    lines += [written(row, password) for row in rng.sample(rows, rng.randint(1, 4))]
    return "\n".join(rng.sample(lines, len(lines))), password


def test_in_any_mix_of_lines_a_password_never_shows_and_masking_again_changes_nothing():
    rng, rows = random.Random(12), [row for _, row in CASES if "§" in row]
    for _ in range(1500):
        text, password = random_file(rng, rows)
        once = mask_text(text)
        assert password not in once, text
        assert mask_text(once) == once, text
        assert is_refused(once), text


@pytest.mark.parametrize("line", ["%s", "password: %s\n", "A=%s\n", '{"token": "%s"}'])
def test_no_ciphertext_of_sops_passes_for_a_credential_but_one_beside_it_does(line):
    rng = random.Random(15)
    for _ in range(600):
        parts = (base64.b64encode(rng.randbytes(size)).decode() for size in (19, 32, 16))
        text = line % "ENC[AES256_GCM,data:{},iv:{},tag:{},type:str]".format(*parts)
        assert mask_text(text) == text
        assert mask_text(f"{text}\npw=hunter2") == f"{text}\npw=<redacted>"


def test_any_mix_of_harmless_lines_is_unchanged():
    rng = random.Random(13)
    for _ in range(500):
        text = "\n".join(rng.choices(HARMLESS, k=6))
        assert mask_text(text) == text
        assert not is_refused(text)


QUOTINGS = {
    'password: "%s"\nuser: a': lambda value: value.replace("\\", "\\\\").replace('"', '\\"'),
    "password: '%s'\nuser: a": lambda value: value.replace("'", "''"),
    "run --password='%s' --user=a": lambda value: value.replace("'", "'\\''"),
    "password = %s\nuser = a": str,
    "<password>%s</password>": lambda value: value.replace("&", "&amp;").replace("<", "&lt;"),
}


@pytest.mark.parametrize("template", QUOTINGS)
def test_no_piece_of_a_password_with_spaces_quotes_and_escapes_shows(template):
    rng = random.Random(14)
    for _ in range(2000):
        symbols = (
            "".join(rng.choices(string.punctuation + "  ", k=rng.randint(0, 3))) for _ in "123"
        )
        text = template % QUOTINGS[template]("QQ" + "".join(f"{each}QQ" for each in symbols))
        assert "QQ" not in mask_text(text), text


def test_a_run_of_references_that_ends_in_something_else_is_judged_at_once():
    # With a pattern that backtracks, this would never end.
    assert mask_text("password: '" + "${env:b}" * 60 + "!'") == "password: '<redacted>'"
