"""Builds GPU kernels from structured ops on memrefs."""
