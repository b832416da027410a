"""The subcommands of `signalbench`, one file each."""
