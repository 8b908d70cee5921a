"""What all dialects share: the record of an op, the registry, the parser, the printer, the verifier and the builder."""
