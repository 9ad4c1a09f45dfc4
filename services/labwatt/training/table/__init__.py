"""From a table of specimens to the models of a bundle."""
