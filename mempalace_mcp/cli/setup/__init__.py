"""Commands that connect agents, clients and a judge to the palace."""
