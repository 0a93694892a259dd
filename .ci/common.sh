# Shared by run and portability: a scratch folder, environments and the kernel tests.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset PYTHONPATH

step() { printf '\n== %s (at %d s)\n' "$1" "$SECONDS"; }

fresh_environment() {
  python3 -m venv "$work/$1"
  . "$work/$1/bin/activate"
}

# Prints the requirements that pyproject.toml lists for "build", "run" or an extra, one a line.
requirements() {
  python3 - "$@" <<'END'
import sys, tomllib
with open("pyproject.toml", "rb") as file:
    config = tomllib.load(file)
groups = config["project"]["optional-dependencies"]
groups |= {"build": config["build-system"]["requires"], "run": config["project"]["dependencies"]}
print(*(line for name in sys.argv[1:] for line in groups[name]), sep="\n")
END
}

# Builds the package into $work/NAME; further arguments are CMake definitions.
build_variant() {
  local name=$1 definitions=()
  shift
  for definition in FISHERCORE_WERROR=ON "$@"; do definitions+=(-C "cmake.define.$definition"); done
  pip install -q --no-deps --target "$work/$name" -C build-dir="$work/$name-build" "${definitions[@]}" .
}

# Runs tests/exactness on the variant NAME; further arguments are the Python to run.
test_kernels() {
  local package=$work/$1
  shift
  PYTHONPATH=$package "$@" - "$package" <<'END'
import sys, fishercore, pytest
assert fishercore.__file__.startswith(sys.argv[1]), fishercore.__file__
print(fishercore.info())
# A sanitizer writes its report to the real stderr as it aborts.
sys.exit(pytest.main(["-q", "--capture=sys", "tests/exactness"]))
END
}

available_isas() { python -c 'import fishercore; print(*fishercore.info()["available_isas"])'; }
