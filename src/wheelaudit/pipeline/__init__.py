"""The jobs of the commands: gather facts, run rules, return a report."""
