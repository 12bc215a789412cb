#!/bin/sh
exec python "${0%/*}/build.py" "$@"
