"""The local review page: its server, its queries over a corpus, and its writes to the decisions file."""
