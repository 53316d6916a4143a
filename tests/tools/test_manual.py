"""The pages that are generated for the site. `tox -e docs` builds the site itself, and checks its links."""

import pytest

import tfproto
from tfproto import _pool
from tools.manual import messages, pages


@pytest.fixture(scope="module")
def reference():
    return messages.pages()


def test_every_message_has_a_section(reference):
    text = "".join(reference.values())
    shipped = [name for name in tfproto.message_names() if name in _pool.shipped().MESSAGES]
    assert len(shipped) > 1000 and not [name for name in shipped if f"{{#{name}}}\n" not in text]


def test_a_section_has_the_fields_the_builders_methods_and_the_users(reference):
    page = reference["reference/messages/tensorflow/core/framework/node_def.md"]
    section = page.partition("{#tensorflow.NodeDef}")[2].partition("\n## ")[0]
    assert "`from tfproto import NodeDef`" in section
    assert "**`input`**: repeated `string`, field 3" in section
    assert (
        "**`attr`**: map from `string` to [`AttrValue`](attr_value.md#tensorflow.AttrValue), field 5"
        in section
    )
    assert "`put_attr(key, value)`" in section and "`add_input(index, value)`" in section
    assert "[`GraphDef.node`](graph.md#tensorflow.GraphDef)" in section.partition("Used by:")[2]


def test_only_the_code_spans_of_a_comment_are_markdown(monkeypatch):
    monkeypatch.setitem(_pool.COMMENTS, "a.B", "<b> *x* [y](z)\n`a<b_c>`")
    assert messages._comment("a.B") == ["&#60;b&#62; &#42;x&#42; &#91;y&#93;(z) `a<b_c>`"]


def test_a_link_out_of_docs_leads_to_a_page_of_the_site(tmp_path):
    files = {
        "docs/recipes/a.md": "[x](../../examples/x.py) [log](../../CHANGELOG.md#new) [dead](gone.md)",
        "examples/x.py": "print(1)",
        "CHANGELOG.md": "[a](docs/recipes/a.md)",
        "CONTRIBUTING.md": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    site = pages.gather(tmp_path)
    assert (
        site["recipes/a.md"] == "[x](../source/examples/x.py.md) [log](../changelog.md#new) [dead](gone.md)"
    )
    assert site["changelog.md"] == "[a](recipes/a.md)" and "print(1)" in site["source/examples/x.py.md"]
