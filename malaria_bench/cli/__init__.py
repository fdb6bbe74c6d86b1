"""The command line: arguments in, text out. Commands import their work lazily, so that `--help` is quick."""
