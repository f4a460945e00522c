"""The commands, each as a Python function. `cli` maps flags onto them."""
