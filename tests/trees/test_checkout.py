import os

import pytest

from tests import releases
from tests.support import toy_releases as toy
from tests.support.folders import contents, write
from tests.support.git import commit, git, head


@pytest.fixture
def upstream(tmp_path):
    folder = tmp_path / "upstream"
    commit(folder, toy.sources("absent"), tag="v0.9")
    commit(folder, toy.sources("needed"), tag="v1.0")
    commit(folder, toy.sources("landed"))
    return folder


def work_tree(folder):
    return {path: data for path, data in contents(folder).items() if path[:5] != ".git/"}


def test_a_release_becomes_one_commit_with_its_exact_bytes(run, server, tmp_path):
    extra = {
        ".gitignore": "*.py\n",
        ".gitattributes": "* text eol=lf ident\n",
        'odd "name"\n.txt': "$Id$\r\n",
        "run.sh": {"mode": 0o755},
    }
    server.publish("1.1")
    server.files["toy-1.0.tar.gz"] = toy.sdist(extra=extra)
    nobody = dict.fromkeys(n for n in os.environ if n.startswith(("GIT_AUTHOR", "GIT_COMMITTER")))
    made = run("checkout", "toy", fork := tmp_path / "deep/fork", "--json", env=nobody).json
    assert (made["version"], made["has_sources"]) == ("1.0", True)
    assert git(fork, "rev-list", "HEAD") == made["commit"]
    assert git(fork, "describe", "--tags") == "v1.0"
    assert git(fork, "status", "--porcelain", "--ignored") == ""
    assert work_tree(fork).keys() == {*toy.sources(), "PKG-INFO", *extra}
    assert work_tree(fork)['odd "name"\n.txt'] == b"$Id$\r\n"
    assert os.access(fork / "run.sh", os.X_OK)
    (empty := tmp_path / "empty").mkdir()
    assert run("checkout", "toy==1.0", ".", "--json", cwd=empty).json["commit"] == made["commit"]
    assert work_tree(empty) == work_tree(fork)


def test_a_release_without_an_sdist_says_what_is_missing(run, server, tmp_path):
    server.publish("1.0", sdist=False)
    result = run("checkout", "toy", tmp_path / "fork")
    assert result.out.startswith("Checked out toy 1.0 into")
    assert "without build files" in result.err


@pytest.mark.parametrize(
    ("target", "ref", "state", "version"),
    [
        ("toy", None, "needed", "1.0"),
        ("toy==0.9", None, "absent", "0.9"),
        ("toy", "main", "landed", None),
        ("toy", "the commit of v1.0", "needed", "1.0"),
    ],
)
def test_a_repository_is_fetched_shallowly(run, upstream, tmp_path, target, ref, state, version):
    ref = git(upstream, "rev-parse", "v1.0^{}") if ref and " " in ref else ref
    options = ["--url", upstream, *(["--ref", ref] if ref else [])]
    made = run("checkout", target, fork := tmp_path / "fork", *options, "--json").json
    assert made["version"] == version
    assert (fork / "toy/gate.py").read_text() == toy.GATES[state]
    assert git(fork, "rev-list", "HEAD") == git(
        upstream, "rev-parse", f"{ref or 'v' + version}^{{}}"
    )


def test_a_checkout_as_the_target_gives_its_head(run, upstream, tmp_path):
    made = run("checkout", upstream, tmp_path / "fork", "--json").json
    assert made["commit"] == git(upstream, "rev-parse", "HEAD")


def test_an_engine_off_the_index_is_fetched_without_lfs_files(run, toy_set, upstream, tmp_path):
    pin = head(commit(upstream, {".gitattributes": "*.bin filter=lfs\n", "big.bin": "pointer"}))
    settings = f'pin = "{pin}"\non_index = false\nrepository = "{upstream.as_uri()}"'
    engine = toy_set / "recipes/toy/engine.toml"
    engine.write_text(engine.read_text().replace('pin = "1.0"', settings))
    write(tmp_path, {"config": '[filter "lfs"]\nsmudge = echo skip=$GIT_LFS_SKIP_SMUDGE\n'})
    env = {"GIT_CONFIG_GLOBAL": tmp_path / "config"}
    assert run("checkout", "toy", tmp_path / "fork", "--json", env=env).json["commit"] == pin
    assert (tmp_path / "fork/big.bin").read_text() == "skip=1\n"


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--ref=--upload-pack=touch {ran}", "is not a git branch, tag or commit"),
        ("--ref=-q", "is not a git branch"),
        ("--ref=+main:refs/heads/x", "is not a git branch"),
        ("--ref=", "is not a git branch"),
        ("--ref=nowhere", "Check --url and --ref"),
        ("--url=--upload-pack=touch {ran}", "is not the address"),
        ("--url=ext::touch {ran}", "is not the address"),
        ("--url=ssh://-oProxyCommand=touch {ran}", "is not the address"),
        ("--url={ran}", "Check --url and --ref"),
    ],
)
def test_a_bad_ref_or_address_leaves_nothing(run, upstream, tmp_path, option, message):
    option = option.format(ran=tmp_path / "ran")
    result = run("checkout", "toy", tmp_path / "new/fork", "--url", upstream, option)
    assert result.code == 2
    assert message in result.err
    assert sorted(os.listdir(tmp_path)) == ["set", "upstream"]


@pytest.mark.parametrize(("password", "code"), [("s3cret", 0), ("s3cret-mistyped", 2)])
def test_git_credentials_are_never_printed_or_stored(
    run, server, upstream, tmp_path, password, code
):
    server.git_root, server.login = tmp_path, "me:s3cret"
    url = server.url.replace("//", f"//me:{password}@") + "/upstream"
    results = [
        run("checkout", "toy", tmp_path / "fork", "--url", url, "--json"),
        run("track", "toy", "--git", url, "--json"),
    ]
    assert [result.code for result in results] == [code, code]
    assert "s3cret" not in str(results) + str(contents(tmp_path))


def test_a_folder_with_files_is_left_alone(run, upstream):
    before = contents(upstream)
    result = run("checkout", "toy", upstream)
    assert (result.code, contents(upstream)) == (2, before)
    assert "not an empty folder" in result.err


def test_inside_a_git_hook_the_outer_repository_is_left_alone(run, server, upstream, tmp_path):
    server.publish("1.0")
    before = contents(upstream)
    env = {"GIT_DIR": upstream / ".git", "GIT_INDEX_FILE": upstream / ".git/index"}
    assert run("checkout", "toy", tmp_path / "fork", env=env).code == 0
    assert contents(upstream) == before


def test_missing_git_is_explained(run, tmp_path):
    result = run("checkout", "toy", tmp_path / "fork", env={"PATH": ""})
    assert result.code == 2
    assert "needs git" in result.err


def test_a_real_release(sm12x, tmp_path):
    made = sm12x("checkout", "vllm==0.25.0", fork := tmp_path / "fork", "--json").json
    assert made["version"] == "0.25.0"
    assert git(fork, "status", "--porcelain", "--ignored") == ""
    assert work_tree(fork) == contents(releases.unpacked("vllm", "0.25.0"))
