rule aggregate:
    """Score every cell, rank the methods, and write the tables, figures and page."""
    input:
        RUN.marks,
    output:
        scores=report(FOLDERS.results / "scores.csv", category="Scores"),
        ranking=report(FOLDERS.results / "ranking.csv", category="Scores"),
        page=report(FOLDERS.results / "report.html", category="Scores"),
        tables=report(
            directory(FOLDERS.results / "tables"),
            patterns=["{name}.md", "{name}.tex"],
            category="Tables",
        ),
        figures=report(
            directory(FOLDERS.results / "figures"),
            patterns=["{name}.png"],
            category="Figures",
        ),
        record=FOLDERS.results / "run.json",
        summary=RUN.stamp,
    log:
        FOLDERS.log("aggregate"),
    conda:
        "../envs/compiler.yaml"
    resources:
        mem_mb=lambda wildcards, attempt: RUN.aggregation.memory_request(attempt),
        runtime=lambda wildcards, attempt: RUN.aggregation.runtime_request(attempt),
    params:
        command=command("aggregate.py"),
    shell:
        "{params.command} {output.summary:q} 2>{log:q}"


rule fit_winner:
    """Refit each data file's best method on all its rows, for `signalbench apply`."""
    input:
        rules.aggregate.output.ranking,
    output:
        directory(FOLDERS.results / "winners"),
    log:
        FOLDERS.log("fit_winner"),
    conda:
        "../envs/compiler.yaml"
    resources:
        mem_mb=lambda wildcards, attempt: RUN.refit.memory_request(attempt),
        runtime=lambda wildcards, attempt: RUN.refit.runtime_request(attempt),
    params:
        command=command("fit_winner.py"),
    shell:
        "{params.command} 2>{log:q}"
