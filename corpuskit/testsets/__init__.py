"""Loading and downloading test sets, and decontaminating training data against them."""
