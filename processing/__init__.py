"""Photos, prompts and data sets. Importing the package itself loads no heavy library."""
