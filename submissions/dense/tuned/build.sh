#!/bin/sh
# The build runs its own threads. Thread pools inside them would only spin against each other.
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 OMP_WAIT_POLICY=passive
exec python "$(dirname "$0")/build.py" "$@"
