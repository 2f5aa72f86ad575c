"""Syncpoint: transactional maps between brokers, databases and files."""
