"""A table's changes as an input.

Triggers add a row to the log in the application's own transaction, and never read or wait. Collecting moves
whatever has committed out of the log, so there is no position for a late commit to fall behind. It makes one
entry for each record and event, numbered in the order of collection. A change gives its entry a new number,
and a commit removes entries by number, so a row that changes while it is being sent stays to be sent again.

A record is a row's key, company and party together, spelled as one text: its locator. A row that changes any
of them is deleted as one record and inserted as another, so no party is sent a row that has left it.
"""
