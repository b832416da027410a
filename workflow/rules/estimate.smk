rule classical:
    """Compute a batch of cells: floors, baselines, and the Kalman and grid filters."""
    input:
        RUN.prerequisites,
    output:
        mark=FOLDERS.mark("classical", "{batch}"),
    log:
        FOLDERS.log("classical-{batch}"),
    priority: lambda wildcards: round(RUN.batch(wildcards).seconds)
    conda:
        "../envs/compiler.yaml"
    threads: lambda wildcards: RUN.batch(wildcards).threads
    resources:
        mem_mb=memory,
        runtime=runtime,
        gpu=lambda wildcards: int(RUN.batch(wildcards).gpu),
        attempt=lambda wildcards, attempt: attempt,
    params:
        command=command("compute.py"),
    shell:
        "{params.command} {wildcards.batch} {output.mark:q} {threads} {resources.attempt} 2>{log:q}"


use rule classical as particle_filter with:
    output:
        mark=FOLDERS.mark("particle_filter", "{batch}"),
    log:
        FOLDERS.log("particle_filter-{batch}"),


use rule classical as pmmh with:
    output:
        mark=FOLDERS.mark("pmmh", "{batch}"),
    log:
        FOLDERS.log("pmmh-{batch}"),


use rule classical as train_network with:
    output:
        mark=FOLDERS.mark("train_network", "{batch}"),
    log:
        FOLDERS.log("train_network-{batch}"),
