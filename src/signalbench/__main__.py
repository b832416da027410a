import sys

from signalbench.cli import main

sys.exit(main())
