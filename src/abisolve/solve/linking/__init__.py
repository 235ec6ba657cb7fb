"""Runs the analysis of link/ on a repository's files, caches its reports, and sorts their faults by what they mean."""
