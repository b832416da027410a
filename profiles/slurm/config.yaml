# Each job's threads, memory, time and GPU are estimated from its size. A retry doubles the
# memory and the time, and keeps the cells already computed.
executor: slurm
jobs: 100
cores: 400
retries: 2
latency-wait: 60

# Works with or without an accounting database.
slurm-status-command: squeue

# Name your account and partitions here, if the cluster's defaults will not do.
# default-resources:
#   slurm_account: my_project
#   slurm_partition: cpu
# set-resources:
#   train_network:
#     slurm_partition: gpu

# Leave these: the workflow keeps its own lock, and its own record of what is done.
nolock: true
rerun-incomplete: true
rerun-triggers: [mtime]
keep-going: true
scheduler: greedy
