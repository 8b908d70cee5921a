"""Runs CUDA kernels: on a card, or in a simulator."""
