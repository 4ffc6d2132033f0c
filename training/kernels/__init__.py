"""The parts of a step that differ by device: in plain PyTorch, and fused in Triton."""
