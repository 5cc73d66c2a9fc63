# These functions install compilers, and Pythons for other platforms. The scripts beside this file source it.
# What comes from conda-forge is kept under build/. Delete its folder there to get a newer release.
shopt -s inherit_errexit

python_version=$(python -c 'import sysconfig; print(sysconfig.get_python_version())')
declare -A conda_platforms=(
    [linux-x86_64]=linux-64 [linux-aarch64]=linux-aarch64 [windows-x86_64]=win-64 [darwin-aarch64]=osx-arm64
)

# conda_env FOLDER [MICROMAMBA ARGUMENTS]: create an environment from conda-forge, unless it is there already.
conda_env() {
    # micromamba writes the history last. It cannot find the version of a system that it does not run on.
    [ -s "$1/conda-meta/history" ] || CONDA_OVERRIDE_WIN=10 CONDA_OVERRIDE_OSX=11 \
        micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$@" >&2
}

# conda_program PACKAGE PROGRAM: install the newest release of a package, and print the path of one of its programs.
conda_program() {
    conda_env "$PWD/build/conda/$1" "$1"
    echo "$PWD/build/conda/$1/bin/$2"
}

# newest_gcc CPU: install the newest GCC that compiles for Linux on that CPU, and print its path.
newest_gcc() {
    conda_program "gcc_impl_${conda_platforms[linux-$1]}" "$1-conda-linux-gnu-gcc"
}

# pinned_zig: install the Zig that pyproject.toml names for Windows, and print its path.
pinned_zig() {
    pip install --quiet --disable-pip-version-check "$(tools/build-requirements | grep -o '^ziglang[^;]*')" >&2
    python -c 'import importlib.metadata as m; print(m.distribution("ziglang").locate_file("ziglang/zig"))'
}

# foreign_pip PLATFORM FOLDER [PIP ARGUMENTS]: install another platform's wheels.
foreign_pip() {
    pip install --quiet --disable-pip-version-check --no-compile --only-binary :all: --upgrade --platform "$1" \
        --target "${@:2}"
}

# cross_file SYSTEM CPU COMPILER PYTHON [MORE BINARIES]: print a cross file for Meson.
cross_file() {
    printf '%s\n' '[binaries]' "c = '$3'" "python = '$4'" "${@:5}"
    printf '%s\n' '[host_machine]' "system = '$1'" "cpu_family = '$2'" "cpu = '$2'" "endian = 'little'"
}

# script NAME: make a program in $place of the standard input.
script() {
    { echo '#!/usr/bin/env bash'; echo 'set -o pipefail'; cat; } > "$place/$1"
    chmod +x "$place/$1"
}
