"""From a laboratory's data to a bundle."""
