"""The front door: the command line, params.yaml, workspaces and studies."""
