"""report.html: one file that needs no network. Its content is composed as blocks, then set."""
