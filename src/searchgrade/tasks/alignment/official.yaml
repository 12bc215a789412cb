# What dataset=official changes in defaults.yaml.
gpu:
  count: 1
backbone: &qwen3
  model: Qwen/Qwen3-Embedding-0.6B
  pooling: last
  prompt: "Instruct: Given a claim, find documents that refute the claim.\nQuery:"
  max_tokens: 512
  batch_size: 32
  padding_side: left
  attention: eager
teacher:
  <<: *qwen3
  model: Qwen/Qwen3-Embedding-4B
  batch_size: 8
  attention: auto
