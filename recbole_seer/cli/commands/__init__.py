"""One module for each `seer` command, which it holds under the name `command`."""
