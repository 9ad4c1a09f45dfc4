"""Reads tables, workbooks and stays as people save them. A server never imports this package."""
