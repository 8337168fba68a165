"""`crawl site --pages`: finds and saves the pages of a site that are translations of each other."""
