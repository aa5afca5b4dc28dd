"""The state of pull requests on GitHub. It never bears on a fix's state."""

import os
import re
import time
from collections.abc import Iterable

import msgspec
from requests import Response

from sm12x_patcher.system.web import Client, WebError
from sm12x_patcher.workflows.tracking.model import PullRequest

_LINK = re.compile(r"https://github\.com/([\w-]+/[\w.-]+)/pull/(\d+)\b")


class _Reply(msgspec.Struct):
    state: str
    draft: bool = False
    merged_at: str | None = None


def pull_requests(links: Iterable[str], notices: list[str]) -> dict[str, PullRequest]:
    """Return the state of each link that is a pull request. Ask one at a time, as GitHub wants."""
    client = Client(os.environ.get("GITHUB_API_URL") or "https://api.github.com")
    headers = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
    if token := os.environ.get("GITHUB_TOKEN", "").strip():
        headers["Authorization"] = f"Bearer {token}"
    matches = {link: match for link in links if (match := _LINK.match(link))}
    found = {link: PullRequest(link, "unknown") for link in matches}
    try:
        if not re.fullmatch(r"[!-~]*", token):
            raise WebError("The token holds characters that none has. Check GITHUB_TOKEN.")
        for link, match in matches.items():
            url = f"{client.address}/repos/{match[1]}/pulls/{match[2]}"
            reply = client.get(url, _read, headers, expected=(401, 403, 404, 410, 429))
            if reply is None:
                notices.append(f"GitHub does not show {link}.")
            elif reply.state == "open":
                found[link] = PullRequest(link, "draft" if reply.draft else "open")
            else:
                found[link] = PullRequest(link, "merged" if reply.merged_at else "closed")
    except WebError as error:
        notices.append(f"Some pull requests are shown as unknown: {error}")
    return found


def _read(reply: Response) -> _Reply | None:
    if reply.status_code == 401:
        raise WebError("GitHub refused the token. Check GITHUB_TOKEN.")
    if not reply.ok and (reply.status_code == 429 or "rate limit" in reply.text.lower()):
        reset = reply.headers.get("X-RateLimit-Reset", "")
        spent = reply.headers.get("X-RateLimit-Remaining") == "0" and re.fullmatch(
            r"\d{1,10}", reset
        )
        when = time.strftime("after %H:%M UTC", time.gmtime(int(reset))) if spent else "later"
        advice = "" if "Authorization" in reply.request.headers else ", or set GITHUB_TOKEN"
        raise WebError(f"GitHub's rate limit is reached. Try again {when}{advice}.")
    try:
        return msgspec.json.decode(reply.content, type=_Reply) if reply.ok else None
    except msgspec.DecodeError:
        raise WebError("The reply is not from GitHub's API. Check GITHUB_API_URL.") from None
