# The Python packages and their versions are in pyproject.toml.
name: searchgrade
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - bubblewrap
  - libseccomp
  - pip:
      - .
