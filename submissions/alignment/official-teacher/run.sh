#!/bin/sh
exec python "$(dirname "$0")/run.py" "$@"
