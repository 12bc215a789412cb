# The contract of the sparse task. A result lists the settings that differ from it.
queries: 1000
public_queries: 200
documents: null
memory_bytes: 32 GiB
index_bytes: 16 GiB
output_bytes: 256 MiB
log_bytes: 64 MiB
max_processes: 64
build_cpus: 1
build_timeout_seconds: 3600
starter_build_timeout_seconds: 1800
cpus: 1
timeout_seconds: 900
loaded_pages: evict
disturbance: retime
rounds: 5
first: candidate
min_ndcg_at_10: 0.89
min_recall_at_100: 0.99
starter_must_pass: true
zero_credit_speedup: 4
full_credit_speedup: 16
