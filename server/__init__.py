"""The gRPC and HTTP front ends. A server worker never imports torch."""
