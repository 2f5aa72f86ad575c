"""Transactions in a host program: its calls, puts, gets and maps commit or roll back together."""
