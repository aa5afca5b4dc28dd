"""`track` reads releases in threads, and a file that two releases share is parsed only once."""

import time
from concurrent.futures import ThreadPoolExecutor

from sm12x_patcher.analysis import lazy_parse


def test_threads_that_read_one_function_get_the_same_nodes(monkeypatch):
    tree = lazy_parse.parse_lazily("gate.py", "\ndef gate(sm):\n    return sm == 120\n")
    (function,) = tree.body
    parse, parsed = lazy_parse.parse, []

    def slow_parse(path, text):
        parsed.append(path)
        time.sleep(0.05)
        return parse(path, text)

    monkeypatch.setattr(lazy_parse, "parse", slow_parse)
    with ThreadPoolExecutor(4) as pool:
        bodies = list(pool.map(lambda _: function.body, range(4)))

    assert parsed == ["gate.py"]
    assert all(body is function.body for body in bodies)
