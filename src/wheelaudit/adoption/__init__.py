"""`init`: a configuration that today's packages pass, and that fails a release which gets worse."""
