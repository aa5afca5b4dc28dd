"""The table, the Markdown and the page."""

from html.parser import HTMLParser

import pytest

from tests.support import toy_releases as toy
from tests.support.folders import write
from tests.support.git import commit, git

MARKUP = "</pre><script>alert(1)</script> | [a](b) {{ 7 * 7 }}"


@pytest.fixture
def show(run, server):
    for number, state in enumerate(["absent", "needed", "needed", "landed", "needed", "landed"]):
        server.publish(f"1.{number}", state)
    server.publish("1.6", "landed")
    server.faults["toy-1.6"] = [(404, {}, "")]
    return lambda *options: run("track", "toy", *options).out


def test_the_table_folds_equal_neighbours(show):
    assert show() == (
        "toy    1.0     1.1     1.3     1.4      1.5     1.6\n"
        "               -1.2\n"
        "trap   needed  needed  needed  needed   needed  unread\n"
        "widen  absent  needed  landed  needed!  landed  unread\n"
        "\n"
        "widen: landed in 1.5; REGRESSED in 1.4\n"
    )


def test_a_long_history_keeps_to_80_columns(run, server):
    for number in range(24):
        server.publish(f"1.{number}", ["needed", "landed"][number % 2])
    table = run("track", "toy").out
    assert max(map(len, table.splitlines())) <= 80
    headings = [line.split()[1:] for line in table.splitlines() if line.startswith("toy ")]
    assert [name for block in headings for name in block] == [f"1.{n}" for n in range(24)]


def test_markdown(show):
    lines = show("--format", "markdown").splitlines()
    assert lines[0] == "| toy | 1.0 | 1.1 to 1.2 | 1.3 | 1.4 | 1.5 | 1.6 | Upstream |"
    assert lines[3] == (
        "| widen | absent | needed | **landed** | needed! | **landed** | unread "
        "| landed in 1.5; REGRESSED in 1.4 |"
    )
    assert lines[5].startswith("- 1.6 could not be read: ")


def test_a_branch_name_stays_text_in_markdown(run, tmp_path):
    commit(repo := tmp_path / "repo", toy.sources())
    git(repo, "branch", "--move", "<b>|x")
    table = run("track", "toy", "--git", repo, "--format", "markdown").out
    assert table.startswith(r"| toy | \<b\>\|x | Upstream |")


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append({"tag": tag, **dict(attributes)})

    def handle_data(self, data):
        self.text += data


def test_each_cell_of_the_page_leads_to_its_evidence(show):
    page = Page(show("--format", "html"))
    cells = [tag for tag in page.tags if tag.get("href", "").startswith("#cell")]
    assert [cell["class"].removeprefix("mark ") for cell in cells[7:]] == (
        ["absent", "needed", "needed", "landed", "needed regressed", "landed", "unread"]
    )
    panels = [f"#{tag['id']}" for tag in page.tags if tag["tag"] == "section"]
    assert panels == [cell["href"] for cell in cells]
    assert "toy/gate.py:5" in page.text
    assert "5      if sm() in (120, 121):" in page.text


def test_text_from_recipes_and_sources_stays_text(run, server, toy_set):
    recipe = toy.WIDEN.format(name="toy").replace("Let SM121", f'\\">{MARKUP}')
    recipe = recipe.replace("https://github.com/toy/toy/issues/6", "javascript:alert(1)")
    write(toy_set, {"recipes/toy/widen.toml": recipe})
    gate = toy.GATES["needed"].replace("120:", f"120:  # {MARKUP}")
    server.publish("1.0", sdist=False, extra={"toy/gate.py": gate})
    page = Page(run("track", "toy", "--format", "html").out)
    assert page.text.count(MARKUP) == 2
    assert not [tag for tag in page.tags if tag["tag"] in ("script", "link") or "src" in tag]
    assert all(tag["href"].startswith(("#", "https://")) for tag in page.tags if "href" in tag)
