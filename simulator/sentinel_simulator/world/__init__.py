"""A simulated fleet on a virtual clock: machines that know the truth, and the real agent and core."""
