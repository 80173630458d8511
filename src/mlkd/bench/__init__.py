"""Latency, throughput and memory of everything that users call, beside a baseline and a limit."""
