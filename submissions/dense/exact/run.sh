#!/bin/sh
exec python "$(dirname "$0")/search.py" "$@"
