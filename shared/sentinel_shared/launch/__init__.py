"""What `sentinel-launch`, the aggregator and `sentinel kb` say to each other about launches."""
