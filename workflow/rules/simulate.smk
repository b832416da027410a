rule simulate:
    """Simulate training and test series."""
    output:
        mark=FOLDERS.mark("simulate", "{batch}"),
    log:
        FOLDERS.log("simulate-{batch}"),
    priority: 10**9
    conda:
        "../envs/compiler.yaml"
    resources:
        mem_mb=memory,
        runtime=runtime,
    params:
        command=command("simulate.py"),
    shell:
        "{params.command} {wildcards.batch} {output.mark:q} 2>{log:q}"
