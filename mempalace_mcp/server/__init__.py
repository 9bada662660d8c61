"""The MCP face: parse a tool call, call the palace, format the reply."""
