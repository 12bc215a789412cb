queries: 20
public_queries: 5
words: 300
memory_bytes: 256 MiB
index_bytes: 16 MiB
output_bytes: 1 MiB
log_bytes: 1 MiB
max_processes: 16
build_cpus: 1
build_timeout_seconds: 60
cpus: 1
timeout_seconds: 60
loaded_pages: evict
disturbance: retime
rounds: 2
first: candidate
max_runtime_ratio: 100
