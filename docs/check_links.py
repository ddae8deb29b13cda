"""check_links.py SITE  Fails if a link or image in a built site names a missing file or anchor. It fetches no URL.

MkDocs before 1.6 checks no anchors, and no links without a file extension.
"""

import sys
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit


class Page(HTMLParser):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.anchors: set[str] = set()
        self.links: set[str] = set()
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.anchors.update(value for name, value in attrs if name == "id" and value)
        self.links.update(value for name, value in attrs if name in ("href", "src") and value)


def fault_of(link: str, source: Path, site: Path, pages: dict[Path, Page]) -> str | None:
    url = urlsplit(link)
    if url.scheme or url.netloc:
        return None
    target = (source.parent / unquote(url.path)).resolve() if url.path else source
    if not target.is_relative_to(site) or not target.is_file():
        return "no such file"
    if url.fragment and target in pages and unquote(url.fragment) not in pages[target].anchors:
        return "no such heading"
    return None


def main() -> None:
    site = Path(sys.argv[1]).resolve()
    # The links of the page for errors start at the server's root.
    pages = {path: Page(path) for path in sorted(site.rglob("*.html")) if path.name != "404.html"}
    faults = [
        f"{path.relative_to(site)}: {link}: {fault}"
        for path, page in pages.items()
        for link in sorted(page.links)
        if (fault := fault_of(link, path, site, pages))
    ]
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
