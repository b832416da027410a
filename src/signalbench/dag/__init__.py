"""The Python side of the Snakemake workflow: preparing a run, and the work of each job."""
