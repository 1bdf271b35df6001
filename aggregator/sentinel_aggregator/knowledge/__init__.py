"""Cases, the graph that is projected from them, and the advice and rules that it supports."""
