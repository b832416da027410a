"""Running the workflow on a study file, in a Snakemake process that ends when this one does."""

import codecs
import os
import selectors
import socket
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from signalbench.api.bundle import ROOT
from signalbench.core.progress import BARS_VARIABLE, draws_bars, say
from signalbench.core.validation import within
from signalbench.errors import InputError, MachineError, RunError
from signalbench.study.file import read_study

OUT_VARIABLE = "SIGNALBENCH_OUT"
# A socket to the calling process. The run stops when it closes, and sends its own error down it.
CALLER_VARIABLE = "SIGNALBENCH_CALLER"
REFUSED = 2  # the exit status after bad input


def launch(
    study: Path, cores: int | str | None, out: Path | None = None, options: Sequence[str] = ()
) -> None:
    """Run the study to its end, passing on what it prints. `options` go to Snakemake."""
    with within(str(study)):
        read_study(study)  # Snakemake parses the file too, but knows no limits
    _check_user_cache()
    command = [sys.executable, "-P", "-m", "snakemake", "--snakefile", ROOT / "workflow/Snakefile"]
    command += ["--configfile", study.absolute()]
    if not any(option.startswith("--workflow-profile") for option in options):
        command += ["--workflow-profile", ROOT / "profiles/default"]
        cores = cores or "all"
    if cores:
        command += ["--cores", str(cores)]
    ours, theirs = socket.socketpair()
    environment = os.environ | {OUT_VARIABLE: str(out or ""), CALLER_VARIABLE: str(theirs.fileno())}
    if draws_bars():
        environment[BARS_VARIABLE] = "1"
    with theirs:
        process = subprocess.Popen(
            [*map(str, command), *options],
            env=environment,
            pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
    with process, ours:
        try:
            _relay(process)
        except BaseException:
            ours.shutdown(socket.SHUT_WR)
            _relay(process)
            raise
        message = ours.recv(1 << 16).decode(errors="replace")
    if process.returncode:
        error = InputError if process.returncode == REFUSED else RunError
        raise error(message or "the workflow stopped before its end; see the messages above")


def _check_user_cache() -> None:
    """Snakemake keeps a cache there, and would end in a traceback."""
    cache = platformdirs.user_cache_path("snakemake")
    nearest = next(path for path in (cache, *cache.parents) if os.access(path, os.F_OK))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise MachineError(f"cannot write to {cache}; set XDG_CACHE_HOME to a folder of your own")


def _relay(process: subprocess.Popen[bytes]) -> None:
    """Copy its output as it comes, since a notebook shows only what goes through `sys.stdout`."""
    assert process.stdout and process.stderr
    with selectors.DefaultSelector() as selector:
        for pipe, stream in ((process.stdout, sys.stdout), (process.stderr, sys.stderr)):
            decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
            selector.register(pipe, selectors.EVENT_READ, (decoder, stream))
        while selector.get_map():
            for key, _ in selector.select():
                decoder, stream = key.data
                if chunk := os.read(key.fd, 1 << 16):
                    say(decoder.decode(chunk), stream, end="")
                else:
                    selector.unregister(key.fd)
