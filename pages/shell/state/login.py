"""Choosing a tab's repository: the account's if the browser has logged in with a token, and otherwise its own."""

import hashlib
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass

from pages.shell.state.messages import Message, report_failure
from pages.shell.state.repository_pool import RepositoryPool
from pages.shell.state.session import Session
from pbo_core.dashboard_server import LoginRequest, create_account_cookie, is_account_cookie, redeem_login_token
from pbo_core.utils.text import format_count

BROWSER_COOKIE_NAME = "pbo_library"
LOGIN_HINT = "To see your library, which Python and the command line share, run pbo open in a terminal."


@dataclass(frozen=True)
class Login:
    session: Session
    cookie_name: str
    cookie: str
    """The value that the browser must store under `cookie_name`."""
    request: LoginRequest | None = None
    """What the token in the tab's URL opens, if it was valid."""


def _read_cookie(cookies: Mapping[str, str], name: str) -> str | None:
    value = cookies.get(name)
    return value if isinstance(value, str) and re.fullmatch(r"[\w-]{43}", value, re.ASCII) else None


def read_account_cookie(pool: RepositoryPool, cookies: Mapping[str, str]) -> tuple[str, str | None]:
    """Return the account cookie's name, and its value in `cookies` if that is well formed. It may still be invalid."""
    # The name is specific to the library, since servers on different ports share a browser's cookies.
    name = f"pbo_account_{hashlib.sha256(bytes(pool.directory.resolve()) if pool.directory else b'').hexdigest()[:8]}"
    return name, _read_cookie(cookies, name)


def _move_browser_studies(pool: RepositoryPool, browser_cookie: str) -> Message | None:
    """Move a browser's own studies to the account. It retains its cookie, so its next tab retries after a failure."""
    try:
        study_count = pool.move_to_account(browser_cookie)
    except Exception as error:
        return Message("Not moved.", f"{report_failure("This browser's studies", error)} Reload the page to try again.")
    text = f"This browser had {format_count(study_count, 'study', 'studies')} of its own, now in your library."
    return Message("Moved.", text, "open") if study_count else None


def log_in(pool: RepositoryPool, cookies: Mapping[str, str], token: str | None) -> Login:
    """Return a new session for a tab with `cookies`, and with the one-time `token` in its URL."""
    request, browser_cookie = redeem_login_token(token) if token else None, _read_cookie(cookies, BROWSER_COOKIE_NAME)
    account_cookie_name, cookie = read_account_cookie(pool, cookies)
    if not (cookie and is_account_cookie(cookie)):
        cookie = create_account_cookie() if request else None
    if cookie:
        session = Session(pool.account_repository, is_logged_in=True)
        session.requested_study_id = request.study_id if request else None
        session.message = _move_browser_studies(pool, browser_cookie) if browser_cookie else None
        login = Login(session, account_cookie_name, cookie, request)
    else:
        browser_cookie = browser_cookie or secrets.token_urlsafe(32)
        login = Login(Session(pool.get_repository(browser_cookie)), BROWSER_COOKIE_NAME, browser_cookie)
    if token and request is None:
        hint = "This browser is still logged in." if cookie else LOGIN_HINT
        login.session.add_notice("This link was already used, or has expired.", hint)
    return login
