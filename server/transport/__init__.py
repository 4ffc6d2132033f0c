"""The gRPC and HTTP front ends, and who may call what."""
