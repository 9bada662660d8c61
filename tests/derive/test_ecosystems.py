"""Each row of the table of ecosystems, against command lines and against what its tools print."""

import re
from pathlib import Path

import pytest

from mempalace_mcp.derive import calls, commands, ecosystems, failures

pytestmark = pytest.mark.pure
FOLDER = Path(__file__).with_name("ecosystems")
# A sample is `$ COMMAND`, its output, and `[exit STATUS]` or `[exit STATUS: a piece of the line that names the error]`.
SAMPLE = re.compile(r"^\$ ([^\n]+)\n(.*?)^\[exit (\d+)(?:: ([^\n]+))?\]$", re.MULTILINE | re.DOTALL)
SAMPLES = [
    pytest.param(*found, id=f"{path.stem}: {found[0]}")
    for path in sorted(FOLDER.iterdir())
    for found in SAMPLE.findall(path.read_text(encoding="utf-8"))
]
JOBS = {
    "test": """pytest -q; .venv/bin/python3.12 -m pytest; uv run --with x pytest; conda run -n shop python -m pytest
        python manage.py test; tox; tox -e py311; npm test; npm run test:unit -- -u; pnpm -C web test; pnpm vitest run
        yarn workspace web test; npx --yes jest@29; bun test; bun run test; go test ./...; cargo +nightly test
        cargo nextest run; ./mvnw clean verify; mvn -pl core -am test; ./gradlew :app:testDebugUnitTest
        gradlew.bat test --tests Cart; dotnet test; bundle exec rspec; bin/rails test; rake test; php artisan test
        vendor/bin/phpunit; composer test; make -j 4 build test; just test-backend; mise run test:ci
        mise exec node@22 -- npm test; docker compose exec -T web pytest; timeout 60 env A=1 pytest""",
    "lint": "ruff check .; npm run lint:fix; go vet ./...; cargo clippy; make check; bundle exec rubocop",
    "format": "black .; pnpm format:check; cargo fmt --check; mise run fmt; dotnet format; ./gradlew spotlessApply",
    "types": "mypy; npx tsc --noEmit; npm run type-check; cargo check; vendor/bin/phpstan analyse",
    "build": "npm run build; go build; mvn clean install; ./gradlew assembleRelease; docker compose build; make build",
    "install": """uv sync; pip install -r requirements.txt; pip install -e '.[dev]'; uv python install 3.12; npm ci
        yarn; bun install; go mod download; cargo fetch; dotnet restore; bundle install
        composer install; mise install""",
    None: """make build deploy ENV=production; mvn verify deploy; ./gradlew build publish; mise run test ::: deploy
        npm run build:deploy; npm run deploy -- test; make test-publish; rake db:test:prepare; tox -e release; make
        make install; npm install left-pad; npm i -g; pip install requests; npm ci --force; sudo make test
        docker compose build --push; dotnet build -t:Publish; docker compose exec web alembic upgrade head
        npx prisma migrate deploy; cargo publish; pytest --help; grep pytest README.md; git checkout test; uv run""",
}


@pytest.mark.parametrize("job", JOBS)
def test_a_step_has_its_job(job):
    assert [(run.program, run.arguments, run.job) for run in ecosystems.runs(JOBS[job]) if run.job != job] == []


def test_a_step_is_read_into_its_parts():
    [run] = ecosystems.runs("A=1 timeout 9 env B='x y' uv run --extra dev python3 -m pytest -k 'a b' 2>&1")
    assert (run.variables, run.program, run.arguments) == ({"A": "1", "B": "x y"}, "pytest", ["-k", "a b"])
    assert " ".join(run.launcher) == "timeout 9 env uv run --extra dev python3 -m"
    assert commands.checks("cd web && npm run test:unit -- -u | tail") == ["cd web && npm run test:unit -- -u"]


def test_only_some_variables_choose_a_toolchain():
    names = ["JAVA_HOME", "PYTHONPATH", "DATABASE_URL", "GOSUMDB", "GOFLAGS", "NODE_OPTIONS"]
    assert list(filter(ecosystems.chooses_toolchain, names)) == names[:2]


def test_each_row_has_samples():
    assert {path.stem.replace("-", " ") for path in FOLDER.iterdir()} == set(ecosystems.table())


@pytest.mark.parametrize(("command", "output", "status", "cause"), SAMPLES)
def test_a_tools_own_words_give_its_outcome_and_its_cause(command, output, status, cause):
    plain, error = calls.observe(command, status, output)
    piped, _ = calls.observe(f"{command} 2>&1 | tail -99", calls.OK, output)
    assert plain.outcome == piped.outcome == (calls.PASSED if status == "0" else calls.FAILED)
    assert plain.signature == piped.signature and bool(plain.signature) == bool(cause)
    first = (error or "").partition("\n")[0]
    assert cause.removeprefix("test ") in first and failures.is_failed_test(first) == cause.startswith("test ")
