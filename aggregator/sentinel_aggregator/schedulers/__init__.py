"""Slurm and Kubernetes, behind one protocol."""
