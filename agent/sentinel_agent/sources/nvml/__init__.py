"""NVML, kept in a child process so that a driver which hangs takes nothing else with it."""
