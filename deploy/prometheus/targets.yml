# The --metrics address of every replica. Prometheus notices changes to this file.
- targets: ["127.0.0.1:7413"]
