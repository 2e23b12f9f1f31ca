"""The modules that a root calls, as the engine must find them."""
