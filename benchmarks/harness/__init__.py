"""What the benchmarks of whole runs share. The peers import `workload`, so this imports nothing."""
