"""Reports, of one run or of a study: a page, and its figures and tables for a paper. Needs no torch."""
