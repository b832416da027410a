# The workflow decides what is done from its store of cells, and holds a lock that ends with its
# process. These settings keep Snakemake's own records, which outlive a kill, out of the way.
nolock: true
rerun-incomplete: true
rerun-triggers: [mtime]

keep-going: true
scheduler: greedy
quiet: [rules, host]
