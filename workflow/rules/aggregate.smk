# Snakemake deletes a job's outputs before it starts. So these rules declare only a mark, and the
# earlier results stay until the new ones are whole.


rule fit_winner:
    """Refit each data file's best method on all its rows."""
    input:
        RUN.marks,
    output:
        mark=RUN.winners_mark,
    log:
        FOLDERS.log("fit_winner"),
    conda:
        "../envs/compiler.yaml"
    resources:
        mem_mb=lambda wildcards, attempt: RUN.refit.memory_request(attempt),
        runtime=lambda wildcards, attempt: RUN.refit.runtime_request(attempt),
        gpu=lambda wildcards: int(RUN.refit.gpu),
    params:
        command=command("fit_winner.py"),
    shell:
        "{params.command} {output.mark:q} 2>{log:q}"


rule aggregate:
    """Score every cell, rank the methods, and write the tables, figures, page and winners."""
    input:
        RUN.marks,
        rules.fit_winner.output if RUN.plan.study.data_files else [],
    output:
        summary=RUN.stamp,
    log:
        FOLDERS.log("aggregate"),
    conda:
        "../envs/compiler.yaml"
    resources:
        mem_mb=lambda wildcards, attempt: RUN.aggregation.memory_request(attempt),
        runtime=lambda wildcards, attempt: RUN.aggregation.runtime_request(attempt),
        gpu=lambda wildcards: int(RUN.refit.gpu),
    params:
        command=command("aggregate.py"),
    shell:
        "{params.command} {output.summary:q} 2>{log:q}"
