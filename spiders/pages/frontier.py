"""The crawl frontier: which pages to visit, in which order, and which URLs may be their translations."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from corpuskit.text.language_codes import get_base_language
from spiders.links import compile_patterns, get_site, is_page_url, matches_any
from spiders.pages.language_tags import (
    HOST_SLOT,
    PATH_SLOT,
    UrlTag,
    find_url_tags,
    get_page_id,
    replace_tags,
)

_MAX_FAILED_GUESSES = 20  # of a rewrite that has never found a translation


class Rewrite(NamedTuple):
    """A rule that derives the URL of a translation, such as `/en/` to `/vi/`."""

    slots: tuple[str, ...]
    old_tag: str
    language: str  # of the translation
    new_tag: str  # empty for a site's default language, which has no tag


class Candidate(NamedTuple):
    url: str
    rewrite: Rewrite | None = None  # None for an hreflang alternate
    is_guess: bool = False  # whether no visited page or sitemap has the URL


class Frontier:
    """A URL is in scope if, without its language tags, it is on a start URL's host and below its directory.

    `follow` patterns replace the directory rule.
    """

    def __init__(self, languages: tuple[str, ...], follow: Sequence[str] | str) -> None:
        self._languages = languages
        self._follow_patterns = compile_patterns(follow)
        self._directories_by_site: dict[str, set[str]] = defaultdict(set)
        self._linked_urls: dict[str, str] = {}  # by page id
        self._queued_ids: set[str] = set()
        # A page without a tag cannot derive its translation's URL, so start pages and those with one are visited first.
        self._tagged_queue: deque[str] = deque()
        self._untagged_queue: deque[str] = deque()
        self._tag_texts: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)  # by slot and language; ordered
        self._other_language_tags: set[tuple[str, str]] = set()  # slot and text
        self._successful_rewrites: set[Rewrite] = set()
        self._failure_counts = Counter[Rewrite]()

    def __len__(self) -> int:
        return len(self._tagged_queue) + len(self._untagged_queue)

    def extend_scope(self, start_url: str) -> None:
        site, path = self._locate_url(start_url)
        self._directories_by_site[site].add(path.rpartition("/")[0] + "/")

    def is_on_site(self, url: str) -> bool:
        return self._locate_url(url)[0] in self._directories_by_site

    def is_in_scope(self, url: str) -> bool:
        site, path = self._locate_url(url)
        if site not in self._directories_by_site:
            return False
        if self._follow_patterns:
            return matches_any(self._follow_patterns, url)
        return f"{path}/".startswith(tuple(self._directories_by_site[site]))

    def add_links(self, urls: Iterable[str]) -> list[str]:
        """Queue and return the new `urls` in scope. `urls` are all the links of one page or sitemap."""
        urls_by_id: dict[str, str] = {}
        for url in urls:
            page_id = get_page_id(url)
            urls_by_id[page_id] = min(urls_by_id.get(page_id, url), url, key=len)  # without tracking parameters
        new_urls = {page_id: url for page_id, url in urls_by_id.items() if page_id not in self._linked_urls}
        self._linked_urls |= new_urls
        selected_urls = []
        for url in new_urls.values():
            if not (is_page_url(url) and self.is_on_site(url)):
                continue
            tags = find_url_tags(url, self._languages)
            for tag in tags:
                if tag.language:
                    self._tag_texts[tag.slot, tag.language][tag.text] = None
            selected_urls.append((url, tags))
        return self.queue_urls(
            url for url, tags in selected_urls if self.is_in_scope(url) and not self._is_other_language(url, tags)
        )

    def queue_urls(self, urls: Iterable[str], is_start: bool = False) -> list[str]:
        """Queue and return those of `urls` that were never queued, in scope or not."""
        queued_urls = []
        for url in urls:
            if (page_id := get_page_id(url)) not in self._queued_ids:
                self._queued_ids.add(page_id)
                self._linked_urls.setdefault(page_id, url)
                is_tagged = any(tag.language for tag in find_url_tags(url, self._languages))
                (self._tagged_queue if is_tagged or is_start else self._untagged_queue).append(url)
                queued_urls.append(url)
        return queued_urls

    def pop_url(self) -> str:
        return (self._tagged_queue or self._untagged_queue).popleft()

    def list_candidates(self, url: str, language: str, target_language: str) -> list[Candidate]:
        """Return the URLs that differ from `url` only in a tag of `language`. Linked ones precede guesses."""
        tags = [tag for tag in find_url_tags(url, self._languages) if tag.language == language]
        candidates: dict[str, Candidate] = {}
        # One of several tags may be a country or a word of the title: /de/de/, /it/how-to-do-it.
        for group in dict.fromkeys(filter(None, [tuple(tags), *((tag,) for tag in tags)])):
            for new_tag in (*self._list_tag_texts(group[0].slot, target_language), ""):
                rewrite = Rewrite(tuple(tag.slot for tag in group), group[0].text, target_language, new_tag)
                new_url = replace_tags(url, group, new_tag)
                if linked_url := self._linked_urls.get(page_id := get_page_id(new_url)):
                    candidates.setdefault(page_id, Candidate(linked_url, rewrite))
                elif self._should_try_rewrite(rewrite):
                    candidates.setdefault(page_id, Candidate(new_url, rewrite, is_guess=True))
        return sorted(candidates.values(), key=lambda candidate: candidate.is_guess)

    def record_outcome(self, rewrite: Rewrite, has_found_translation: bool) -> None:
        if has_found_translation:
            self._successful_rewrites.add(rewrite)
        else:
            self._failure_counts[rewrite] += 1

    def _should_try_rewrite(self, rewrite: Rewrite) -> bool:
        """Once a rewrite has succeeded for a tag and a language, the other rewrites for them are not tried."""
        if rewrite in self._successful_rewrites:
            return True
        is_superseded = any(other[:3] == rewrite[:3] for other in self._successful_rewrites)
        return not is_superseded and self._failure_counts[rewrite] < _MAX_FAILED_GUESSES

    def _list_tag_texts(self, slot: str, language: str) -> list[str]:
        """Return the site's spellings of `language` in `slot`, or else the standard ones."""
        standard_texts = dict.fromkeys([language.replace("_", "-").lower(), get_base_language(language)])
        return list(self._tag_texts.get((slot, language)) or standard_texts)

    def _is_other_language(self, url: str, tags: list[UrlTag]) -> bool:
        """A tag such as `it` or `my` may be a word. It is a language if a linked URL has a requested one instead."""
        if any(tag.language for tag in tags):
            return False
        for tag in tags:
            texts = (text for language in self._languages for text in self._tag_texts.get((tag.slot, language), ()))
            if any(get_page_id(replace_tags(url, [tag], text)) in self._linked_urls for text in texts):
                self._other_language_tags.add((tag.slot, tag.text))
        return any((tag.slot, tag.text) in self._other_language_tags for tag in tags)

    def _locate_url(self, url: str) -> tuple[str, str]:
        """Return the site and the path of `url` without language tags."""
        tags = find_url_tags(url, self._languages)
        url = replace_tags(
            url, [tag for tag in tags if tag.language and tag.slot.startswith((HOST_SLOT, PATH_SLOT))], ""
        )
        return get_site(url), urlsplit(url).path
