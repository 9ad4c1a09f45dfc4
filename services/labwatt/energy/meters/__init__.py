"""Power and energy sensors behind one interface."""
