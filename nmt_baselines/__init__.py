"""Four translation architectures, one trainer and one beam search, in plain PyTorch."""
