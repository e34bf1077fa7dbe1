"""Is all of the package there?"""
