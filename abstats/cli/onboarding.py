"""The commands for a first result: init and analyze."""

COMMANDS = ()
