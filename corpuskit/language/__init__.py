"""What corpuskit knows about languages and learns about a pair of them."""
