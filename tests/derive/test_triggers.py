import pytest

from mempalace_mcp.derive import triggers
from mempalace_mcp.rules import watch

COMMANDS = {
    "git commit": (
        [
            "git commit -m 'x'",
            "git add -A && git commit -am x && git push",
            "git -C web -c user.name=x --no-pager commit",
            "GIT_AUTHOR_DATE=1 env A=1 sudo -u ci timeout 60 /usr/bin/git commit",
            "(cd web; git commit)",
            "if true; then git commit; fi",
            "bash -lc 'make && git commit'",
            "out=$(git commit)",
            "git \\\n  commit",
            "rtk git commit",
            "git commit -m '--help'",
        ],
        [
            "echo 'git commit'",
            'echo "run git commit; git commit"',
            "echo '$(git commit)'",
            "cat <<EOF\ngit commit\nEOF",
            "git log --grep commit",
            "git --no-pager log commit",
            "git -C commit status",
            "git commit-tree HEAD",
            "git commit --help",
            "grep git commit",
            "ls # git commit",
            "legit commit",
        ],
    ),
    "git push --force": (
        ["git push origin main --force", "git push -f", "git push -uf origin main"],
        ["git push", "git push --force-with-lease", "git commit --force && git push", 'git push -o "--force"'],
    ),
    "git commit --no-verify": (["git commit -n", "git commit -m 'x' --no-verify"], ["git commit -m '--no-verify'"]),
    "rm -rf": (["rm -fr x", "rm -r -f x", "xargs -n 1 rm --recursive --force"], ["rm -r x", "rm -- -rf"]),
    "pytest": (
        ["uv run pytest -q", "python3 -m pytest", ".venv/bin/pytest"],
        ["pip install pytest", "command -v pytest"],
    ),
    "uv run pytest": (["uv run pytest", "uv --directory api run pytest -x"], ["pytest", "uv run ruff"]),
    "npm run lint": (["npm run lint -- --fix", "npm --prefix web run lint"], ["npm run lint:fix", "npm test"]),
    "npm test": (["npm run test", "op run -- npm test"], ["npm run build"]),
    "bun test": (["bun test a.ts"], ["bun run test"]),
    "make lint": (["make -j4 fmt lint"], ["make test"]),
    "gh pr create": (["gh -R a/b pr create --fill"], ["gh pr view", "gh issue create"]),
    "./deploy.sh --env prod": (["bash deploy.sh --env=prod"], ["./deploy.sh --env test", "cat deploy.sh"]),
    "mvn test": (["./mvnw clean test"], ["mvn clean install"]),
    "./gradlew test": (["./gradlew clean :app:test"], ["./gradlew build"]),
    "npm install": (["npm i -D x"], ["npm init", "pnpm install"]),
    "prisma migrate": (["pnpm --filter api prisma migrate dev", "yarn prisma migrate"], ["pnpm add prisma migrate"]),
    "manage.py migrate": (["uv run python manage.py migrate"], ["python -c manage.py migrate"]),
    "python manage.py migrate": (["python3 ./manage.py migrate"], ["python manage.py test"]),
    "docker compose down": (["docker-compose -f a.yml down"], ["docker-compose up"]),
    "rm": (["find . -name a -exec rm {} +"], ["pnpm rm a", "git rm a"]),
    "cargo clippy": (["cargo +nightly clippy"], ["cargo install clippy"]),
}


@pytest.mark.parametrize("trigger", COMMANDS)
def test_a_command_trigger_matches_what_runs_and_no_text(trigger):
    matching, others = COMMANDS[trigger]
    assert [line for line in (*matching, *others) if watch.runs(trigger, line)] == matching


@pytest.mark.parametrize(
    ("glob", "matching", "others"),
    [
        ("CHANGELOG.md", ["CHANGELOG.md", "web/CHANGELOG.md"], ["CHANGELOG.md.bak"]),
        ("/CHANGELOG.md", ["CHANGELOG.md"], ["web/CHANGELOG.md"]),
        ("*.sql", ["a.sql", "db/m/a.sql"], ["a.sqlite"]),
        ("db/*.sql", ["db/a.sql"], ["db/m/a.sql", "x/db/a.sql"]),
        ("./db/**/*.sql", ["db/a.sql", "db/m/n/a.sql"], ["a.sql"]),
        ("migrations/", ["migrations/a.py", "app/migrations/m/a.py"], ["migrations.py"]),
        ("src/**/*.{ts,tsx}", ["src/a.ts", "src/b/c.tsx"], ["src/a.js"]),
        ("app/[id]/page.tsx", ["app/[id]/page.tsx"], ["app/new/page.tsx"]),
    ],
)
def test_a_glob_matches_as_in_gitignore(glob, matching, others):
    assert [path for path in (*matching, *others) if triggers.matches_path(glob, path)] == matching


def test_a_command_may_write_files():
    line = "cd db && sed -i 's/a/b/' a.sql; echo x >> ../CHANGELOG.md; ls 2>&1 >/dev/null | tee log; sed -n 1p b"
    assert [path for one in triggers.commands(line) for path in one.written] == [
        "db/a.sql",
        "db/../CHANGELOG.md",
        "db/log",
    ]
