"""HL7 v2 over MLLP, as a client of the gateway."""
