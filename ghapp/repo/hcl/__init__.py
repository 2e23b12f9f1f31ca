"""What HCL declares, read without the engine."""
