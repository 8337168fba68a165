"""Content for the mock servers. Each work `number` has distinct sentences."""

import io
import zipfile

_SENTENCE_TEMPLATES = {
    "en": [
        "I have been waiting here for {} days.",
        "My mother bought {} eggs at the market this morning.",
        "Why did you give him {} dollars?",
        "There are {} students in our school.",
        "We have to walk {} kilometres to reach the river.",
        "She has read {} books about the sea.",
    ],
    "vi": [
        "Tôi đã đợi ở đây {} ngày rồi.",
        "Sáng nay mẹ tôi đã mua {} quả trứng ở chợ.",
        "Tại sao bạn lại đưa cho anh ấy {} đô la?",
        "Trường của chúng tôi có {} học sinh.",
        "Chúng ta phải đi bộ {} cây số mới đến con sông.",
        "Cô ấy đã đọc {} cuốn sách về biển.",
    ],
    "zh": [
        "我已经在这里等了{}天。",
        "我妈妈今天早上在市场买了{}个鸡蛋。",
        "你为什么给他{}美元？",
        "我们学校有{}名学生。",
        "我们得走{}公里才能到河边。",
        "她读过{}本关于大海的书。",
    ],
}


def make_sentences(number, language):
    """A language without templates gets English."""
    base_language = "zh" if language.startswith(("zh", "cmn")) else language
    return [text.format(number) for text in _SENTENCE_TEMPLATES.get(base_language, _SENTENCE_TEMPLATES["en"])]


def make_subtitle(number, language, is_vtt=False):
    separator = "." if is_vtt else ","
    cues = [
        f"{index + 1}\n00:00:{5 * index + 1:02}{separator}000 --> 00:00:{5 * index + 4:02}{separator}000\n{text}\n"
        for index, text in enumerate(make_sentences(number, language))
    ]
    return "\n".join(["WEBVTT\n"] * is_vtt + cues).encode()


def make_zip(members):
    """The bytes are reproducible: ZipInfo has a fixed timestamp."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def make_listing(*hrefs):
    """Return a directory listing in Apache's style."""
    links = "".join(f'<a href="{href}">{href}</a>\n' for href in ("?C=N;O=D", "../", *hrefs))
    return f"<html><head><title>Index of</title></head><body><pre>{links}</pre></body></html>"


def make_page(number, language, *hrefs, alternates=None, lang=None, sentence_count=None):
    """Return an article with `hrefs` in its navigation. `alternates` maps hreflang values to URLs."""
    head = "".join(f'<link rel="alternate" hreflang="{code}" href="{url}">' for code, url in (alternates or {}).items())
    links = "".join(f'<a href="{href}">Link</a>' for href in hrefs)
    paragraphs = "".join(f"<p>{sentence}</p>" for sentence in make_sentences(number, language)[:sentence_count])
    return (
        f'<!DOCTYPE html><html lang="{lang or language}"><head><title>{number}</title>{head}</head>'
        f"<body><nav>{links}</nav><main>{paragraphs}</main></body></html>"
    )


def make_sitemap(*urls, tag="url"):
    root = "urlset" if tag == "url" else "sitemapindex"
    entries = "".join(f"<{tag}><loc>{url}</loc></{tag}>" for url in urls)
    namespace = "http://www.sitemaps.org/schemas/sitemap/0.9"
    return f'<?xml version="1.0"?><{root} xmlns="{namespace}">{entries}</{root}>'.encode()
