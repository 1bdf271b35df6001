"""The launch records and messages that `sentinel-launch`, the aggregator and `sentinel kb` share."""
