"""Each stage with its settings and caches. The caller, a command or DVC's runner, locks and publishes."""
