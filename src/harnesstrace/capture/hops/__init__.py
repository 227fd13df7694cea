"""Carries a run to other processes and machines: through queues, durable workflows and remote agents."""
