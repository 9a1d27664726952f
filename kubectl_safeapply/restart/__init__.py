"""`--restart-dependents`: restarts the workloads whose Secrets or ConfigMaps have changed."""
