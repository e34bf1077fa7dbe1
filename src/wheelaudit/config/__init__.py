"""Options, configuration files and the settings of pip."""
