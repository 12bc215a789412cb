#!/bin/sh
# The client needs only the standard library, so skip the search for site packages.
exec python -I -S "$(dirname "$0")/client.py" "$@"
