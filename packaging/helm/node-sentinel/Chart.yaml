apiVersion: v2
name: node-sentinel
description: Finds, explains and repairs the faults of GPU nodes
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
keywords: [gpu, nvidia, health]
