"""The rules that decide a page's language, and whether two pages are translations of each other."""

from urllib.parse import urlsplit

from spiders.pages.content import Alternate, Page
from spiders.pages.language_tags import find_url_tags, get_page_id, match_language, strip_language


class PageMatcher:
    """`hreflang` and URL tags propose a language, and the text can contradict them: sites serve untranslated pages."""

    def __init__(self, languages: tuple[str, ...]) -> None:
        self._languages = languages
        self.sitemap_alternates: dict[str, list[Alternate]] = {}  # by page id

    def identify_language(self, page: Page) -> str | None:
        """Return the requested language of `page`, if it has one and has a tag or an alternate to be paired by."""
        if labels := self._list_labels(page):
            return next(filter(None, self._filter_labels(page, labels)), None)
        if not self._list_alternates(page):
            return None
        languages = (language for language in self._languages if not self.list_alternate_urls(page, language))
        return next((language for language in languages if self._is_in_language(page, language)), None)

    def list_alternate_urls(self, page: Page, language: str) -> list[str]:
        """Return the alternates of `page` in `language`, those without a region first."""
        alternates = sorted(self._list_alternates(page), key=lambda alternate: len(alternate.hreflang))
        urls = (url for hreflang, url in alternates if match_language(hreflang, self._languages) == language)
        return list(dict.fromkeys(urls))

    def list_counterpart_urls(self, page: Page, language: str, other_language: str) -> list[str] | None:
        """Return the alternates in `other_language` of `page`, which is in `language`, or None if it declares none.

        A page whose alternate in its own language is another page has that page's annotations, often the home page's.
        """
        own_ids = set(map(get_page_id, self.list_alternate_urls(page, language)))
        has_other_pages = any(get_page_id(url) != page.id for _, url in self._list_alternates(page))
        if not has_other_pages or (own_ids and page.id not in own_ids):
            return None
        return self.list_alternate_urls(page, other_language)

    def is_translation(self, page: Page, language: str, other: Page, other_language: str, other_url: str) -> bool:
        """Test the page `other`, which was the response for `other_url`, an alternate or a rewritten URL of `page`."""
        if other.id == page.id or None in (page.text_hash, other.text_hash) or other.text_hash == page.text_hash:
            return False
        if return_urls := self.list_counterpart_urls(other, other_language, language):
            if page.id not in map(get_page_id, return_urls):
                return False
        elif other.id != get_page_id(other_url) or self.is_home_page(other) != self.is_home_page(page):
            return False  # a missing translation often redirects or links to the home page
        return self._is_in_language(other, other_language)

    def is_home_page(self, page: Page) -> bool:
        parts = urlsplit(f"//{get_page_id(strip_language(page.url, self._languages))}")
        return not (parts.path or parts.query)

    def _is_in_language(self, page: Page, language: str) -> bool:
        if labels := self._filter_labels(page, self._list_labels(page)):
            return language in labels
        if (has_text := page.has_text_in(language)) is not None:
            return has_text
        return not page.declared_language or match_language(page.declared_language, self._languages) == language

    def _list_labels(self, page: Page) -> list[str | None]:
        """Return the languages of self-referencing alternates, or else of URL tags. None is another language."""
        hreflangs = [hreflang for hreflang, url in self._list_alternates(page) if get_page_id(url) == page.id]
        labels = [match_language(hreflang, self._languages) for hreflang in hreflangs]
        return labels or [tag.language for tag in find_url_tags(page.url, self._languages) if tag.language]

    def _filter_labels(self, page: Page, labels: list[str | None]) -> list[str | None]:
        return [label for label in labels if label is None or page.has_text_in(label) is not False]

    def _list_alternates(self, page: Page) -> list[Alternate]:
        return page.alternates + self.sitemap_alternates.get(page.id, [])
