"""Scrapy spiders that download subtitles, one module per source. `corpuskit crawl` and `scrapy crawl` run them."""
