"""FHIR R4: a Bundle of laboratory results in, and each report's prediction or refusal out.

`api` has the routes. `bundle` and `reports` find each report's results, `decisions` says whether
it can be scored, and `answers` writes what became of it. docs/fhir.md describes the interface.
"""
