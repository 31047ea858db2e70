apiVersion: v2
name: evenkeel
description: A fairness proxy for the Kubernetes API server
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: '>=1.29.0-0'
