# The whole stack, with every extra. The Python packages are in pyproject.toml, and their versions in the lock file.
name: searchgrade
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - bubblewrap
  - libseccomp
  - cxx-compiler
  - pip:
      - --constraint requirements.lock
      - .[all]
