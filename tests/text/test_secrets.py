import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eval import hostile, redaction
from mempalace_mcp.store import actions
from mempalace_mcp.text.secrets import MARKER, redact, redact_value
from tests.capturing import stop
from tests.transcripts import ClaudeCode

pytestmark = pytest.mark.pure

# Assembled here, so that no scanner takes this file for a leak.
BODY = "aB3dE5fG7hI9jK1lM2nO4pQ6rS8tU0vWxYz1"
KEY_BLOCK = "-----BEGIN RSA " + f"PRIVATE KEY-----\n{BODY}\n{BODY}==\n-----END RSA PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("secret", "kind"),
    [
        ("sk-ant-api03-" + BODY, "anthropic_key"),
        ("sk-proj-" + BODY, "openai_key"),
        ("ghp_" + BODY, "github_token"),
        ("github_pat_11" + BODY, "github_token"),
        ("glpat-" + BODY, "gitlab_token"),
        ("AKIA" + "Q2W3E4R5T6Y7U8I9", "aws_key"),
        ("AIza" + BODY, "google_key"),
        ("xoxb-" + "123456789012-" + BODY, "slack_token"),
        ("sk_live_" + BODY, "stripe_key"),
        ("hf_" + BODY, "huggingface_token"),
        (f"eyJ{BODY}.eyJ{BODY}.{BODY}", "jwt"),
        (KEY_BLOCK, "private_key"),
        (KEY_BLOCK.replace("\n", "\\n"), "private_key"),
        (KEY_BLOCK.partition("\n-----END")[0], "private_key"),
        ("<private>my salary\nand <private>more</private> of it</private>", "private"),
    ],
)
def test_a_secret_becomes_a_marker_and_the_sentence_stays(secret, kind):
    assert redact(f"Use {secret} for staging.") == (f"Use [REDACTED:{kind}] for staging.", (kind,))


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("postgres://app:{}@db.internal:5432/shop", "s3cr3t@!"),
        ("redis://:{}@cache/0", "swordfish"),
        ("DB_PASSWORD={} ./run", "swordfish"),
        ("export AWS_SECRET_ACCESS_KEY={}", BODY + "/K+x"),
        ('password = "{}"', "correct horse battery"),
        ('{{"api_key": "{}", "n": 1}}', BODY),
        ('{{\\"client_secret\\": \\"{}\\"}}', BODY),
        ("password: {}\nuser: app", "swordfish"),
        ("The password is {}. Keep it safe.", "hunter2"),
        ("The password for the staging db is {}", "Tr0ub4dor&3"),
        ("mysql --password {} shop", "swordfish"),
        ("https://example.com/?token={}&page=2", BODY),
        ("Authorization: Bearer {}", BODY),
        ("curl -u admin:{} localhost", "swordfish"),
        ("Keep this. <private>{}", "never closed"),
        ("**API key**: {}", "q7Xw2" + "Lp9Zr4Tb8K"),
        ("*password*: {}", "q7Xw2" + "Lp9Zr4Tb8K"),
        ("<b>Password</b>: {}", "q7Xw2" + "Lp9Zr4Tb8K"),
        ("DB_PASSWORD_PROD={}", "Xk29fjq0"),
        ("API_TOKEN_2={}", BODY),
        ("PAYMENTS_KEY={}", BODY),
        ("DB_PW={}", "Xk29fjq0"),
        ("password: {}", "Summer(2024)!"),
        ("db_password: {}", "super_secret_pw"),
        ("DB_PASSWORD = {}", "swordfish"),
        ("password: {} # prod", "swordfish"),
        ("JWT_SECRET: {}", "mysupersecretvalue"),
        ("postgres://app:{}@db.internal/x", "pa/ss9word"),
        ("mysql -u root -p{} shop", "S3cr3tPw9"),
        ("CREATE USER app IDENTIFIED BY '{}';", "Tr0ub4dor"),
        ("<password>{}</password>", "Xk29fjq0"),
        ("- name: DB_PASSWORD\n  value: {}", "Xk29fjq0aa"),
        ("I changed the password to {}", "Xk29fjq0"),
        ("I made a new token for staging. Here it is: {}", BODY),
        ("wrong password, try this one: {}", "Xk29fjq0"),
        ("new PDO('mysql:host=db;dbname=shop', 'app', '{}');", "Xk29fjq0"),
        ("wandb login --relogin {}", BODY),
        ("wss://mainnet.infura.io/ws/v3/{}", "3fa1c09b" * 4),
    ],
)
def test_passwords_in_urls_and_assignments(template, secret):
    text = redact(template.format(secret)).text
    before, after = template.format("\0").split("\0")
    assert secret not in text and "[REDACTED:" in text
    assert text.startswith(before.removesuffix("<private>")) and text.endswith(after)


@pytest.mark.parametrize(
    "text",
    [
        "Fixed in 4f2a9c1e8b7d6a5f4e3d2c1b0a9f8e7d6c5b4a39, sha256:" + "ab12" * 16,
        "session 123e4567-e89b-12d3-a456-426614174000",
        "password = get_password(user)",
        "token = request.headers['X-Token']",
        "def login(user: str, password: str) -> Token:",
        "connect(user=user, password=password)",
        'api_key=os.environ["OPENAI_API_KEY"]',
        "self.password = form.password.data",
        "max_tokens=4096, token_count = 12, next_token = tokens[i]",
        "GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}",
        "postgres://app:${DB_PASSWORD}@db/shop and http://localhost:8080/a@b",
        "The password is stored in the vault, and the token is refreshed hourly.",
        "if password == other: task-management-system-for-large-teams",
        "Wrap it in `<private>` tags.",
        "Copy it to /home/<private>/data. Then restart nginx.",
        "Usage: sign <private> <public> <file>. Then upload it.",
        "PWD=/home/someone/src",
        "secret_key = settings.SECRET_KEY",
        "Use <private> tags for secrets. We decided on Postgres.",
        "The password is base64-encoded, and the license key is GPL-3.0-or-later.",
        "first_pass = 1000; MAX_TOKEN=128_000; SORT_KEY=created_at; PWD=/Users/Someone/Code",
        "next_page_token = response2_token",
        "Send the password to support. See https://example.com:8443/users/a@b.c",
        "Use Bearer authentication everywhere.",
        "ANTHROPIC_API_KEY=sk-ant-... and WEBHOOK_SECRET=whsec_…",
        "If it asks for a password, try this: python3 manage.py createsuperuser",
        "That is the token bug, try this one: 4f2a9c1e8b7d6a5f4e3d2c1b0a9f8e7d6c5b4a39",
        "https://example.com/start?appid=123e4567-e89b-12d3-a456-426614174000",
        "new PDO('sqlite:shop2.db');",
    ],
)
def test_hashes_uuids_and_code_survive(text):
    assert redact(text) == (text, ())


@given(
    st.lists(st.sampled_from(["password", "=", ": ", '"', " ", "\n", "://", "@", "x1y2z3", "ghp_" + BODY]), max_size=12)
)
def test_redacting_twice_changes_nothing(pieces):
    once = redact("".join(pieces)).text
    assert redact(once).text == once


@pytest.mark.parametrize("part", sorted(redaction.SET.glob("*.txt")), ids=lambda part: part.stem)
def test_the_labelled_set_keeps_its_scores(part):
    cases = [case for seed in range(3) for case in redaction.cases(part, seed)]
    floors = (0.99, 0.99) if part.stem == "first" else (0.90, 0.95)
    for is_secret, floor in zip((True, False), floors, strict=True):
        right = [case.is_right() for case in cases if case.is_secret is is_secret]
        assert sum(right) >= floor * len(right) > 0


def test_any_mixture_of_cases_is_redacted_once_and_keeps_its_lines():
    chance = random.Random(1)
    pieces = [case.text[:150] for case in redaction.cases(redaction.SET / "first.txt")]
    pieces += [*hostile.SECRET_LEADS, *hostile.pieces()]
    for _ in range(1500):
        text = chance.choice(["", " ", "\n"]).join(chance.choices(pieces, k=chance.randint(1, 6)))
        once, by_line = redact(text).text, redact(text, keep_lines=True).text
        assert redact(once) == (once, ()) and redact(by_line) == (by_line, ())
        assert by_line.count("\n") == text.count("\n")


@pytest.mark.parametrize("template", ["AWS_SESSION_TOKEN={}", 'AWS_SESSION_TOKEN="{}"', "my API key:\n{}"])
@pytest.mark.parametrize("repeats", [22, 3000])
def test_a_long_value_goes_whole(template, repeats):
    text = template.format(f"{BODY}/+" * repeats + "==") + "\nand so on"
    assert redact(text).text == template.format("[REDACTED:secret]") + "\nand so on"


def test_the_tail_that_an_earlier_release_stored_goes_too():
    assert redact(f"TOKEN=[REDACTED:secret]{BODY} ok").text == "TOKEN=[REDACTED:secret] ok"


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("PKey<Private> is fine. <private>my pay</private> Done.", "PKey<Private> is fine. @ Done."),
        ("Vec<private> is fine. <private>my pay</private> Done.", "Vec<private> is fine. @ Done."),
        ("<private>a PKey<Private> of mine</private> Done.", "@ Done."),
        ("my pay is<private>90k</private>.", "my pay is@."),
        ("<Private>my pay</Private> and <PRIVATE>my age</private>.", "@ and @."),
        ("Note that <private> my pay is 90k.\n\nMore.", "Note that @"),
        ("Hello.\n<PRIVATE>\nmy pay", "Hello.\n@"),
    ],
)
def test_a_private_span_is_cut_and_reported(text, left):
    assert redact(text) == (left.replace("@", "[REDACTED:private]"), ("private",))


@pytest.mark.parametrize(
    "text",
    [
        "load_key returns PKey<Private>. We rotate keys monthly.",
        "<Private>False</Private>\n<Private>$(CopyLocal)</Private>",
        "<Private>\n  <Dashboard />\n</Private>",
        "/// <private>Not for callers.</private>\nint Add();",
        "3fa1c0:approves",
        "git:" + "3fa1c09b" * 5,
        "remote:github.com/a/b",
        "folder:/srv/api-key/token2",
        'STORAGE_KEY = "todo-app-v1"',
        "The design token is color-primary-500",
        '"forgotPassword": "Forgot your password?"',
        'print("Enter password: ", end="")',
        "PWD=/srv/shop",
    ],
)
def test_types_settings_and_stored_keys_survive(text):
    assert redact(text) == (text, ())


def test_a_value_is_judged_by_the_name_that_is_kept_apart_from_it():
    assert redact_value("api_key", BODY) == "[REDACTED:secret]"
    assert redact_value("commit", BODY) == BODY


@pytest.mark.parametrize(
    "template",
    [
        "docker login -u me --password-stdin <<< '{}'",
        "twine upload -p {} dist/*",
        "echo '{}' > ~/.vault-token",
        "printf '%s\\n' {} | sudo tee /run/secrets/db",
        "cat <<'EOF' | gh auth login --with-token\n{}\nEOF",
        "bash -c \"sudo -S true <<< '{}'\"",
        "It's easy: run `echo {} | vercel env add STRIPE_SECRET production`.",
        "anytool sync -u bob -p {}",
        "npm config set //registry.example/:_authToken {}",
        "Input should be an integer [type=int_parsing, input_value='{}', input_type=str]",
    ],
)
@pytest.mark.parametrize("value", ["Tr0ub4dor!x9", BODY])
def test_what_a_command_is_given_as_a_secret_is_cut(template, value):
    assert MARKER.sub("#", redact(template.format(value)).text) == template.format("#")


@pytest.mark.parametrize(
    "text",
    [
        'echo "$TOKEN" | docker login --password-stdin',
        "echo 3.12.1 > .python-version",
        "echo .vault-token >> .gitignore",
        "echo 'export const a1 = 2' > src/token.ts",
        "docker run -u 1000:1000 -p 8080:80 app",
        "psql -U app -p 5433",
        "vercel env add STRIPE_SECRET production",
        "git config user.signingkey ~/.ssh/id_ed25519.pub",
        "input_value='not-a-number'",
    ],
)
def test_commands_that_only_look_so_stay(text):
    assert redact(text).text == text


@pytest.mark.parametrize(
    ("command", "output", "kept"),
    [
        ("printenv DB_PASSWORD X", "swordfish", None),
        ("docker exec db env | sort; false", "swordfish", None),
        ("cut -d= -f2 .env.local missing", "swordfish", None),
        ("ssh box 'echo $API_TOKEN; exit 1'", "swordfish", None),
        ("kubectl get secret db -o json | jq -e .a", "swordfish", None),
        ("mysql -pswordfish", "Error: swordfish was refused", "Error: [REDACTED:secret] was refused"),
        (
            "./sync",
            "Error: the token given, 'Tr0ub4dor', is bad",
            "Error: the token given, '[REDACTED:secret]', is bad",
        ),
        ("cat .token | docker login --password-stdin", "Error: no such host", "Error: no such host"),
        ("psql", "Error: password failed for user 'deploy2'", "Error: password failed for user 'deploy2'"),
    ],
)
def test_a_failed_commands_output_keeps_no_secret(palace, home, command, output, kept):
    stop(palace, ClaudeCode(home / "t.jsonl").user("Try it.").fail(command, output))
    with palace.store.read() as db:
        assert [one.detail for one in actions.held(db, None, actions.FAILURE)] == [kept]
