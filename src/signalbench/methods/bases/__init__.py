"""What methods derive from and share. The folder above has one file for each method."""
