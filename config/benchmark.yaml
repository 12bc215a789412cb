# Times as the Search-SWE benchmark does. Use it with --configfile config/benchmark.yaml.
dense:
  page_cache: keep
  loaded_pages: keep
  disturbance: keep
  rounds: 1
sparse:
  first: reference
  loaded_pages: keep
  disturbance: keep
alignment:
  first: reference
  loaded_pages: keep
  disturbance: keep
  rounds: 1
