apiVersion: v2
name: census
description: Runs PyTorch implementations on shared inputs, and says which are the same computation
type: application
version: 0.1.0
appVersion: 0.1.0
# For the `sleep` before a pod stops.
kubeVersion: ">=1.30.0-0"
