apiVersion: v2
name: evenkeel
description: A fairness proxy for the Kubernetes API server
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: '>=1.29.0-0'
