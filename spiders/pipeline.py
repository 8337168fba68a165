"""The item pipeline. It saves each download, and passes its manifest record on to Scrapy's feed exports."""

from spiders.base import SpiderComponent
from spiders.items import Download


class StorePipeline(SpiderComponent):
    def process_item(self, item: object) -> object:
        return self.spider.save_download(item) if isinstance(item, Download) else item
