"""One module per raw layout: a download in, field records out."""
