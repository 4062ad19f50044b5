"""The report as one HTML file that needs no network.

Python works out all that does not depend on the link, for each bar that the page offers. The page
runs a trace of the timeline on the trials, and picks the fastest of the methods that are shown.
"""
