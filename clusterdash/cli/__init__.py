"""Options and subcommands. Each subcommand imports what it needs when it runs, so that all of them start fast."""
