# An interpreter like that of the Search-SWE benchmark's containers, for the `python` setting:
#
#     conda env create --prefix ./benchmark-python --file config/benchmark-python.yml
#
# It has the containers' packages for search and for services. Those for documents, media and training are left out.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - openjdk=21
  - pip
  - pip:
      - aiohttp
      - bm25s
      - faiss-cpu
      - fastapi
      - FlagEmbedding
      - hnswlib
      - numpy
      - onnx
      - onnxruntime
      - rank-bm25
      - requests
      - scipy
      - sentence-transformers
      - torch
      - transformers
      - uvicorn
