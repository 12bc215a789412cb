# The contract of the dense task. A result lists the settings that differ from it.
queries: 20
public_queries: 20
documents: null
dimension: 1024
encoder:
  model: sentence-transformers/all-MiniLM-L6-v2
given_vectors: use
query_vectors: null
metric: auto
memory_bytes: 512 MiB
index_bytes: 64 MiB
output_bytes: 16 MiB
log_bytes: 64 MiB
max_processes: 512
build_cpus: 16
build_timeout_seconds: 150
cpus: 1
timeout_seconds: 0.5
page_cache: drop
loaded_pages: evict
disturbance: retime
rounds: 5
min_accuracy: 0.95
full_credit_p95_seconds: 0.030
