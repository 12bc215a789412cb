#!/bin/sh
# The client. Starting Python would take longer than the search, so once the service is up this script
# uses only built-in commands. serve.py describes the protocol.

index='' previous=''
for argument; do
    case $previous in --index-dir) index=$argument ;; esac
    case $argument in --index-dir=*) index=${argument#*=} ;; esac
    previous=$argument
done
service=${index:?is missing. Pass --index-dir}/service
reply=$service/reply.$(($$ % 64))

# Exits with the service's answer. Returns only if there is no service.
ask() {
    [ -p "$reply" ] || return
    # Opening a FIFO for both reading and writing never blocks. Once 4 is closed the service is the
    # only writer, so its death reads as the end of the file.
    exec 3<>"$service/requests" 4<>"$reply" 5<"$reply" 4>&-
    printf '%s\0' $$ "$PWD" $# "$@" >&3
    while read -r client error <&5; do
        [ "$client" = $$ ] || continue # meant for a client that was killed
        [ -z "$error" ] && exit 0
        printf '%s\n' "$error" >&2
        exit 1
    done
    exec 3>&- 5<&-
}

ask "$@"
OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 python "$(dirname "$0")/serve.py" "$index" || exit
ask "$@"
echo "The search service stopped. Its log:" >&2
cat "$service/log" >&2
exit 1
