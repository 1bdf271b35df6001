"""Tells Alertmanagers and webhooks which incidents need a person."""
