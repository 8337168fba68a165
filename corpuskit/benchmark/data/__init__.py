"""Data preparation: from a DATA argument to a prepared directory that the trainer reads."""
