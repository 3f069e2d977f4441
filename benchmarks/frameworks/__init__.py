"""The same work in cnnlab, Flax and PyTorch, each in a process of its own."""
