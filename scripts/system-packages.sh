#!/bin/sh
# Installs bubblewrap and libseccomp if they are missing and that is allowed; else prints the line that does.
[ "$(uname)" = Linux ] || exit 0
command -v bwrap >/dev/null && .venv/bin/python -c 'import pyseccomp' 2>/dev/null && exit 0

if command -v dnf >/dev/null; then
    install="dnf install -y bubblewrap libseccomp"
elif command -v pacman >/dev/null; then
    install="pacman -S --needed --noconfirm bubblewrap libseccomp"
else
    install="apt-get update -qq && apt-get install -y bubblewrap libseccomp2"
fi

if [ "$(id -u)" = 0 ]; then
    sh -c "$install" && exit 0
elif sudo -n true 2>/dev/null; then
    sudo sh -c "$install" && exit 0
fi
echo "searchgrade needs two system packages. Run: sudo sh -c '$install'" >&2
exit 1
