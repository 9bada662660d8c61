# Sourced by the other scripts: makes .venv and keeps it in step with pyproject.toml.
# Progress goes to stderr, because stdout may be an MCP client's wire.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv="$root/.venv"

find_python() {
    for candidate in "${PYTHON:-python3}" python3.14 python3.13 python3.12 python3.11 python; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    echo "mempalace needs Python 3.11 or later. Install it, or set PYTHON to its path." >&2
    return 1
}

# uv is several times faster, but does not read pip's settings, so it is used only where INSTALLER=uv asks for it.
install_project() {
    if [ "${INSTALLER:-}" = uv ]; then
        "$venv/bin/python" -m pip install --quiet uv &&
            "$venv/bin/uv" pip install --quiet --python "$venv/bin/python" --compile-bytecode --editable "$1" && return
        echo "uv failed, so pip takes over." >&2
    fi
    "$venv/bin/python" -m pip install --quiet --editable "$1"
}

# prepare STAMP [EXTRAS]
prepare() {
    local stamp="$venv/.$1" python
    cmp -s "$root/pyproject.toml" "$stamp" && return
    echo "Setting up $venv" >&2
    if [ ! -x "$venv/bin/pip" ]; then
        python=$(find_python)
        "$python" -m venv "$venv" >&2
    fi
    install_project "$root${2:-}" >&2 </dev/null
    "$venv/bin/python" -P -m mempalace_mcp.vectors.model_files >&2 </dev/null ||
        echo "Search works by keyword until 'mempalace doctor --fetch-models' succeeds." >&2
    cp "$root/pyproject.toml" "$stamp"
    cp "$root/pyproject.toml" "$venv/.product"
}
