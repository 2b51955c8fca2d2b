"""Fine-tuning. Only the command imports this package, since users often have a train.py of their own."""
