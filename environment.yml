# conda env create --file environment.yml, from the top of a checkout.
name: signalbench
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - c-compiler
  - packaging<26  # Snakemake's bound, which pip cannot impose on a package that conda installed
  - pip
  - pip:  # Snakemake is not on conda-forge
      - --constraint constraints.txt
      - --editable .
