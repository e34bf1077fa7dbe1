"""Bytes to facts: ELF, PE, Mach-O and GPU device code."""
