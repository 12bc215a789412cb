# The contract of the alignment task. A result lists the settings that differ from it.
queries: 100
public_queries: 100
backbone:
  model: sentence-transformers/all-MiniLM-L6-v2
teacher:
  model: sentence-transformers/all-mpnet-base-v2
  batch_size: 8
gpu: null
memory_bytes: 32 GiB
index_bytes: 16 GiB
output_bytes: 256 MiB
log_bytes: 64 MiB
max_processes: 2048
build_cpus: 8
build_timeout_seconds: 14400
cpus: 8
timeout_seconds: 1800
loaded_pages: evict
disturbance: retime
rounds: 5
first: candidate
max_runtime_ratio: 0.60
max_seconds: null
