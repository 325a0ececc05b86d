//! What works in Claude Code at the desk works here: its commands, plugins and MCP servers.
