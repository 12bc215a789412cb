#!/bin/sh
export OMP_WAIT_POLICY=passive # on a busy host, threads that spin take the time of those that work
exec python "$(dirname "$0")/build.py" "$@"
