"""The ways in which web servers spell the links of a listing."""

import pytest

from tfproto._io.remote._html_listing import names_in

FOLDER = "https://host.test/my%20data"


@pytest.mark.parametrize(
    "start", ["", "./", "/my%20data/", "/my data/", "../my%20data/", f"{FOLDER}/", "//host.test/my%20data/"]
)
@pytest.mark.parametrize("tag", ['<a href="{}">', "<A class='file' HREF = '{}'>"])
def test_each_spelling_of_a_link_gives_the_name(start, tag):
    links = ["http_logs", "a%20b", "c&amp;d", "50%25", "e?download", "sub/", "sub"]
    page = "".join(tag.format(start + link) for link in links)
    files = dict.fromkeys(["http_logs", "a b", "c&d", "50%25", "e"], False)
    assert names_in(page, FOLDER) == names_in(page, FOLDER + "/") == {**files, "sub": True}


def test_links_that_lead_elsewhere_are_left_out():
    links = ["../", "..", ".", "./", "/", "?C=N;O=D", "#top", "deep/er", "mailto:me", "http://[", "/other/a"]
    links.append("https://other.test/my%20data/a")
    assert names_in("".join(f'<a href="{link}">' for link in links) + "<a name=top>", FOLDER) == {}
