# Jobs run in the Python that runs Snakemake (see environment.yml). All else they need is this.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
