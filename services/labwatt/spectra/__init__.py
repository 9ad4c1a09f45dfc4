"""MALDI-TOF spectra: the preprocessing and the checks that training and serving share."""
