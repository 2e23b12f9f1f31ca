"""Plan JSON to typed changes, redaction and digests. Pure."""
