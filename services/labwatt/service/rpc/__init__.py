"""The gRPC server that the gateway and the backends share."""
