"""The commands for designing experiments: plan and aa."""

COMMANDS = ()
