"""One module for each group of `sentinel-agent` commands. Each is imported only when it runs."""
