#!/bin/sh
# Says in one line what this host lacks to install searchgrade with the Python that is named, if anything.
python=$1
wanted=$(cat "$(dirname "$0")/../.python-version")
lacks() {
    echo "$1" >&2
    exit 1
}

[ "$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null)" = "$wanted" ] ||
    lacks "searchgrade needs Python $wanted. Run: conda create -y -p ~/python -c conda-forge python=$wanted && make demo PYTHON=~/python/bin/python"

if command -v dnf >/dev/null; then
    install="sudo dnf install -y gcc gcc-c++ python$wanted-devel"
else
    install="sudo apt-get install -y build-essential"
    case $(command -v "$python") in /usr/bin/*) install="$install python$wanted-dev python$wanted-venv" ;; esac
fi
# immutables has no wheel for this Python, and on Arm pytrec-eval-terrier has none.
has_parts='import ensurepip, os, sys, sysconfig; sys.exit(not os.path.exists(sysconfig.get_path("include") + "/Python.h"))'
"$python" -c "$has_parts" 2>/dev/null && command -v cc >/dev/null && command -v c++ >/dev/null ||
    lacks "searchgrade needs venv, a compiler and Python's headers. Run: $install"
