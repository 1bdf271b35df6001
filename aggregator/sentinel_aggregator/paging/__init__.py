"""Tells receivers, such as Alertmanagers and webhooks, which incidents need a person."""
