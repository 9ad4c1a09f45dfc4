"""Reads energy meters, and charges each request for its share of what the machine used.

1. A driver in `meters` reads the hardware.
2. `sampler` turns its readings into windows of joules, using `intervals` to reject jumps.
3. `node` divides each window into idle and active energy, and prices a second of CPU time.
   `remote` gets the same figures from a `labwatt meter`, which `exporter` serves.
4. `accountant` multiplies each request's CPU time by that price.
"""
