"""Does the package work at the ends of the range that it claims?"""
