"""`track` on the releases of an index."""

import random

import pytest

from tests.support import toy_releases as toy
from tests.support.archives import tar_bytes
from tests.support.folders import write

HISTORY = {
    "0.9": "absent",
    "0.10": "needed",
    "0.11": "landed",
    "0.12": "needed",
    "0.13": "landed",
    "0.13.post1": "landed",
    "1.0": "absent",
}
BULK = {"toy/_C.so": random.Random(0).randbytes(2_000_000), "toy/later.txt": "x" * 200_000}


@pytest.fixture
def history(server):
    for version in sorted(HISTORY):
        server.publish(version, HISTORY[version])


def row(result, fix="widen"):
    return next(one for one in result.json["fixes"] if one["id"] == fix)


def test_states_landing_and_regression(run, history):
    result = run("track", "toy", "--json")
    assert (result.code, result.json["engine"]) == (0, "toy")
    assert result.json["releases"] == list(HISTORY)
    widen, trap = row(result), row(result, "trap")
    assert widen["states"] == HISTORY
    assert (widen["landed_in"], widen["landed_commit"]) == ("0.13", None)
    assert widen["regressions"] == ["0.12"]
    (site,) = widen["evidence"]["0.12"]["sites"]
    assert (site["path"], site["line"]) == ("toy/gate.py", 5)
    assert site["code"].split("\n")[5 - site["first_line"]] == "    if sm() == 120:"
    assert (set(trap["states"].values()), trap["landed_in"]) == ({"needed"}, None)


def test_which_releases_are_read(run, server):
    for version in ("1.0", "1.1", "1.2", "2.0rc1"):
        server.publish(version)
    server.yanked = {"1.2"}

    def read(*options):
        return run("track", "toy", "--json", *options).json["releases"]

    assert read() == ["1.0", "1.1"]
    assert read("--since", "1.1", "--pre") == ["1.1", "2.0rc1"]
    assert read("--since", "2.0rc1") == ["2.0rc1"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["toy", "--since", "new"], "'new' is not a version"),
        (["toy", "--since", "9"], "no release of toy from 9 on"),
        (["toy", "--fix", "widn"], "Did you mean 'widen'"),
        (["tooy"], "Did you mean 'toy'"),
        (["toy", "--git", "nowhere"], "There is no folder 'nowhere'"),
        (["toy", "--git", "set"], "not the top of a git repository"),
        (["toy", "--git=--upload-pack=false"], "is not the address"),
        (["toy", "--git", "ext::false"], "is not the address"),
        (["toy", "--git", "file:///nowhere"], "Cannot fetch the repository"),
    ],
)
def test_bad_usage_is_explained(run, history, tmp_path, arguments, message):
    result = run("track", *arguments, cwd=tmp_path)
    assert (result.code, result.out) == (2, "")
    assert message in result.err


def test_an_engine_off_the_index_points_to_git(sm12x, server):
    assert "with --git https://" in sm12x("track", "tensorrt-llm").err


@pytest.mark.parametrize("html", [False, True])
def test_python_fixes_need_only_ranges_of_a_wheel(run, server, html):
    server.html = html
    server.publish("1.0", extra=BULK)
    assert row(run("track", "toy", "--fix", "widen", "--json"))["states"] == {"1.0": "needed"}
    assert server.sent < 150_000
    assert not server.asked_for(".tar.gz")


@pytest.mark.parametrize("sdist", [False, True])
def test_a_server_without_ranges_gives_a_whole_file(run, server, sdist):
    server.ranges = False
    server.publish("1.0", sdist=sdist)
    assert row(run("track", "toy", "--fix", "widen", "--json"))["states"] == {"1.0": "needed"}
    whole = server.asked_for(".tar.gz" if sdist else ".whl")
    assert [headers["Range"] for headers in whole].count(None) == 1


def test_a_compiled_fix_needs_an_sdist(run, server):
    server.publish("1.0")
    server.publish("1.1", sdist=False)
    states = row(run("track", "toy", "--json"), "trap")["states"]
    assert states == {"1.0": "needed", "1.1": "needs-source"}
    assert not server.asked_for("toy-1.0-py3")


@pytest.mark.parametrize("is_sorted", [True, False])
def test_only_the_start_of_a_large_sorted_sdist_is_read(run, server, is_sorted):
    server.publish("1.0")
    files = toy.sources() | {"docs/film.bin": BULK["toy/_C.so"].hex(), "PKG-INFO": "Version: 1.0\n"}
    paths = sorted(files, reverse=not is_sorted)
    server.files["toy-1.0.tar.gz"] = tar_bytes({f"toy-1.0/{path}": files[path] for path in paths})
    assert row(run("track", "toy", "--json"), "trap")["states"] == {"1.0": "needed"}
    ranges = [headers["Range"] for headers in server.asked_for(".tar.gz")]
    assert ranges == ["bytes=0-131071", *([] if is_sorted else [None])]
    server.requests.clear()
    run("track", "toy")
    assert not server.asked_for("/files/")


@pytest.mark.parametrize("fault", ["cut", "cut unannounced", "corrupt", (500, {}, "")])
def test_an_unread_release_has_no_state_and_is_not_remembered(run, server, history, fault):
    server.faults["toy-0.12-"] = [fault] * 4
    result = run("track", "toy", "--fix", "widen", "--json")
    assert (result.code, list(result.json["unreadable"])) == (1, ["0.12"])
    assert "0.12 could not be read" in result.err
    assert row(result)["states"] == HISTORY | {"0.12": None}
    server.faults.clear()
    assert row(run("track", "toy", "--fix", "widen", "--json"))["states"] == HISTORY


def test_ranges_of_another_file_than_the_listed_one_are_refused(run, server):
    server.publish("1.0", "landed", sdist=False, extra=BULK)
    served = dict(server.files)
    server.publish("1.0", "needed", sdist=False, extra=BULK)
    server.replies["/simple/toy/"], server.files = server.page(), served
    assert "wrong hash" in run("track", "toy", "--json").json["unreadable"]["1.0"]


def test_states_are_cached_by_file_and_recipe(run, server, history, toy_set):
    def files_read():
        server.requests.clear()
        result = run("track", "toy", "--fix", "widen", "--json")
        return {path.split("-")[1] for path, _ in server.requests if "/files/" in path}, row(result)

    _, first = files_read()
    assert files_read() == (set(), first)
    write(toy_set, {"recipes/toy/trap.toml": toy.TRAP.replace("Do not", "Never")})
    server.publish("0.12", "landed")
    read, widen = files_read()
    assert (read, widen["landed_in"]) == ({"0.12"}, "0.11")
    recipe = toy_set / "recipes/toy/widen.toml"
    recipe.write_text(recipe.read_text().replace("launch", "start"))
    read, widen = files_read()
    assert (read, widen["states"]["0.11"]) == (set(HISTORY), "drifted")


def test_offline_the_cache_answers_and_says_so(run, server, history):
    online = run("track", "toy", "--json")
    server.stop()
    offline = run("track", "toy", "--json")
    assert (offline.code, offline.json["fixes"]) == (0, online.json["fixes"])
    assert "Newer releases may be missing" in offline.err


@pytest.mark.parametrize(
    ("states", "code"),
    [
        ("landed needed", 1),
        ("landed needed needed", 1),
        ("landed absent needed", 1),
        ("needed drifted", 1),
        ("drifted needed", 0),
        ("landed needed landed", 0),
    ],
)
def test_check_looks_at_the_newest_release(run, server, states, code):
    for number, state in enumerate(states.split()):
        server.publish(f"1.{number}", state)
    assert run("track", "toy").code == 0
    assert run("track", "toy", "--check").code == code
