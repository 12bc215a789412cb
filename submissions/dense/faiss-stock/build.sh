#!/bin/sh
exec python "$(dirname "$0")/build.py" "$@"
