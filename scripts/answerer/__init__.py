"""The shipped LoRA."""
