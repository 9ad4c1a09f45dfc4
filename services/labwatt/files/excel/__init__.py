"""Reads an Excel workbook as the text that its cells show."""
