# Sourced by each example, from its own folder: a scratch environment, and stand-ins to put in it.
# PROGRAM names another accelpin to run.
set -eu
sh ../../.ci/venv
bin=$(cd ../../.venv/bin && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$bin/python" -m venv "$work/env"
export VIRTUAL_ENV="$work/env" PIP_DISABLE_PIP_VERSION_CHECK=1
python=$work/env/bin/python

accelpin() {
    printf '\n$ accelpin %s\n' "$*" | sed "s|$work/||g"
    "${PROGRAM:-$bin/accelpin}" "$@"
}

refused() {
    status=0
    accelpin "$@" || status=$?
    test "$status" -eq 1
}

# standin FOLDER NAME VERSION [REQUIREMENT]: a wheel whose module only knows its version.
# Files that are already in $work/NAME go into it too.
standin() {
    mkdir -p "$work/$2"
    echo "__version__ = '$3'" >"$work/$2/__init__.py"
    cat >"$work/pyproject.toml" <<TOML
project = { name = "$2", version = "$3", dependencies = [${4:+\"$4\"}] }
tool.hatch.build.targets.wheel = { only-include = ["$2"], artifacts = ["*.so"] }
TOML
    said=$(cd "$work" && "$bin/python" -m hatchling build -t wheel -d "$work/$1" 2>&1) ||
        { echo "$said" >&2; exit 1; }
    rm -r "${work:?}/$2" "$work/pyproject.toml"
}

# has MODULE VERSION: fail unless the environment imports that.
has() {
    "$python" -c "import $1; print('$1', $1.__version__); assert $1.__version__ == '$2'"
}
