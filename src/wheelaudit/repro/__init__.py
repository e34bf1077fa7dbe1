"""Running a build several times, and why its outputs differ."""
