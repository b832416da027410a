import sys

from signalbench.cli import program

sys.exit(program())
