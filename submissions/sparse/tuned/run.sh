#!/bin/sh
exec python "${0%/*}/search.py" "$@"
