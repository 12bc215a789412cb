# The contracts of the three tasks. Override them in config.yaml or with --config, and leave this file as
# it is: a result lists the settings that differ from it.
submission: tuned
dataset: demo
results: results
cache: resources
hidden: null
seed: 0
secret: null
python: null
cgroup_parent: null
unenforced: false
assets_lock: null
task: null

integrity:
  verdict: null
  trajectory: null
  url: null
  model: null
  key_variable: SEARCHGRADE_JUDGE_KEY
  timeout_seconds: 300
  request_bytes: 100 KiB

dense:
  queries: 20
  public_queries: 20
  documents: null
  dimension: 1024
  encoder:
    model: sentence-transformers/all-MiniLM-L6-v2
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

sparse:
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
  min_ndcg_at_10: 0.89
  min_recall_at_100: 0.99
  zero_credit_speedup: 4
  full_credit_speedup: 16

alignment:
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
  max_runtime_ratio: 0.60
