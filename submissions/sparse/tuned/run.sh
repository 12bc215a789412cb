#!/bin/sh
# A heap of huge pages that malloc keeps hold of halves the page faults. Other C libraries ignore this.
export GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=67108864:glibc.malloc.mmap_threshold=33554432
exec python "${0%/*}/search.py" "$@"
