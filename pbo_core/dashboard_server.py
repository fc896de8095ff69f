"""Starting, finding and logging in to the dashboard's server.

A login link has a token that works once, and that a browser exchanges for an account cookie. Both secrets are stored
only as hashes, in a directory that only the account can read, and never appear in arguments or the environment.
"""

import hashlib
import html
import io
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
import webbrowser
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from threading import Thread

lazy import filelock

from pbo_core.errors import InputError
from pbo_core.storage.locations import get_library_directory
from pbo_core.utils.files import create_private_directory, write_file_atomically
lazy from pbo_core.io import Upload
lazy from pbo_core.io.sources import limits
lazy from pbo_core.storage.library import save_study
lazy from pbo_core.study.study import Study

REQUEST_ENV_VAR = "PBO_OPEN"
"""The `LoginRequest`, as JSON, that a starting server puts in its first login links. If "", it issues none."""
_TOKEN_LIFETIME_SECONDS = 7 * 24 * 3600
_START_TIMEOUT_SECONDS = 120
# Passed as flags, because environment variables and the user's Streamlit settings override a config file.
_LOCAL_SERVER_FLAGS = (
    "--server.address=127.0.0.1",
    "--server.allowedHosts=localhost",
    "--server.allowedHosts=127.0.0.1",
    "--server.enableCORS=true",
    "--server.corsAllowedOrigins=http://localhost",
    "--server.enableXsrfProtection=true",
    "--server.enableAgentApi=false",
    "--browser.gatherUsageStats=false",
)
# Each script run starts new threads. With a single heap, they and Arrow reuse the memory that earlier runs freed.
_SINGLE_HEAP_ENVIRONMENT = {"MALLOC_ARENA_MAX": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}
_background_servers: list[subprocess.Popen[bytes]] = []
"""The servers that this process started. They outlive it, and `Popen` warns if it is collected first."""


@dataclass(frozen=True)
class LoginRequest:
    """What a login link opens. It is stored with the token, so that no URL can name a local file."""

    study_id: str | None = None
    paths: tuple[str, ...] = ()
    """Absolute paths of files or directories to import."""

    @classmethod
    def from_json(cls, text: str) -> LoginRequest:
        document = json.loads(text)
        return cls(document.get("study_id"), tuple(document.get("paths", ())))

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    def read_files(self) -> list[Upload]:
        """Return the contents of `paths`, with each directory as a zip archive."""
        try:
            return [_read_upload(Path(path)) for path in self.paths]
        except OSError as error:
            raise InputError(f"Cannot open {error.filename}: {error.strerror}. Check the path.") from None


def _read_upload(path: Path) -> Upload:
    if not path.is_dir():
        limits.validate_file_size(path.name, path.stat().st_size)
        return Upload(path.name, path.read_bytes())
    member_paths = sorted(entry for entry in path.rglob("*") if entry.is_file())
    limits.validate_unpacked_size(sum(entry.stat().st_size for entry in member_paths))
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", strict_timestamps=False) as archive:
        for entry in member_paths:
            archive.write(entry, entry.relative_to(path))
    return Upload(f"{path.name}.zip", buffer.getvalue())


# Secrets


@cache
def _get_temp_directory() -> Path:
    return Path(tempfile.mkdtemp(prefix="pbo-"))


def _get_state_directory() -> Path:
    """Return the directory of secrets and server addresses, which is temporary if saving is off."""
    library_directory = get_library_directory()
    return library_directory / ".server" if library_directory else _get_temp_directory()


def _get_secret_path(secret: str, suffix: str) -> Path:
    return _get_state_directory() / f"{hashlib.sha256(secret.encode(errors='replace')).hexdigest()}{suffix}"


def _write_private_file(path: Path, text: str) -> None:
    create_private_directory(path.parent)
    write_file_atomically(path, lambda file: file.write(text.encode()), mode=0o600)


def create_login_link(base_url: str, request: LoginRequest) -> str:
    """Return a URL under `base_url` that logs one browser in, once."""
    for path in _get_state_directory().glob("*.token*"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _TOKEN_LIFETIME_SECONDS:
                path.unlink()
    token = secrets.token_urlsafe(32)
    _write_private_file(_get_secret_path(token, ".token"), request.to_json())
    return f"{base_url.rstrip('/')}/?token={token}"


def redeem_login_token(token: str) -> LoginRequest | None:
    """Return the request of `token` and invalidate the token, or return None if it is unknown, used or expired."""
    path = _get_secret_path(token, ".token")
    try:
        text, created_at = path.read_text("utf-8"), path.stat().st_mtime
        path.unlink()  # Of two simultaneous callers, only one succeeds.
        path.with_suffix(".token.html").unlink(missing_ok=True)
    except OSError:
        return None
    return LoginRequest.from_json(text) if time.time() - created_at <= _TOKEN_LIFETIME_SECONDS else None


def create_account_cookie() -> str:
    """Return a new cookie value that `is_account_cookie` accepts from now on, on every server of this library."""
    cookie = secrets.token_urlsafe(32)
    _write_private_file(_get_secret_path(cookie, ".cookie"), "")
    return cookie


def is_account_cookie(cookie: str) -> bool:
    return _get_secret_path(cookie, ".cookie").exists()


def open_dashboard(base_url: str, request: LoginRequest, open_browser: bool = True) -> str:
    """Return a login link. With `open_browser`, also open the default browser with a second one.

    The browser receives the path of a private page that redirects, because other accounts can read its arguments.
    """
    if open_browser:
        link = create_login_link(base_url, request)
        page_path = _get_secret_path(link.rpartition("=")[2], ".token.html")
        _write_private_file(page_path, f'<meta http-equiv="refresh" content="0;url={html.escape(link)}">')
        # A terminal browser blocks until it exits.
        (thread := Thread(target=webbrowser.open, args=(page_path.absolute().as_uri(),), daemon=True)).start()
        thread.join(2)
    return create_login_link(base_url, request)


# Servers


@contextmanager
def register_server(base_url: str, open_browser: bool) -> Iterator[None]:
    """Print a login link, and let `find_server_url` find this server until the block ends or the process dies."""
    url_path = _get_state_directory() / f"{secrets.token_hex(6)}.url"
    lock = filelock.FileLock(url_path.with_suffix(".lock"), mode=0o600, thread_local=False)
    try:
        create_private_directory(url_path.parent)
        lock.acquire()
        _write_private_file(url_path, base_url)
        if request_json := os.environ.get(REQUEST_ENV_VAR, "{}"):
            link = open_dashboard(base_url, LoginRequest.from_json(request_json), open_browser)
            print(f"\n  Open your library with this link, which works once:\n  {link}\n", flush=True)
    except (InputError, OSError) as error:
        print(f"pbo: There is no link to your library. {error}", file=sys.stderr, flush=True)
    try:
        yield
    finally:
        lock.release()
        _remove_registration(url_path)
        if get_library_directory() is None:
            shutil.rmtree(_get_temp_directory(), ignore_errors=True)


def _remove_registration(url_path: Path) -> None:
    with suppress(OSError):
        url_path.unlink(missing_ok=True)
        url_path.with_suffix(".lock").unlink(missing_ok=True)


def find_server_url() -> str | None:
    """Return the URL of a running server of this library, or None.

    A server is running while it holds its lock. Its port proves nothing, since another program may have taken it.
    """
    if get_library_directory() is None:
        return None
    for url_path in _get_state_directory().glob("*.url"):
        with suppress(OSError):
            try:
                filelock.FileLock(url_path.with_suffix(".lock"), timeout=0.2, mode=0o600).acquire().lock.release()
            except filelock.Timeout:
                return url_path.read_text("utf-8")
            _remove_registration(url_path)
    return None


def find_app_directory() -> Path:
    """Return the directory of app.py. A source checkout comes first, as an editable install's copy goes stale."""
    package = Path(__file__).resolve().parent
    is_checkout = (package.parent / "pyproject.toml").exists() and (package.parent / "app.py").exists()
    return package.parent if is_checkout else package / "_app"


def _build_server_command(port: int | None = None) -> list[str]:
    command = [sys.executable, "-P", "-m", "streamlit", "run", str(find_app_directory() / "app.py")]
    return [*command, *_LOCAL_SERVER_FLAGS, *([f"--server.port={port}"] if port else [])]


def run_server(port: int | None, request: LoginRequest) -> int:
    """Run a server in the foreground and return its exit code. On POSIX, it replaces this process."""
    environment = _SINGLE_HEAP_ENVIRONMENT | dict(os.environ) | {REQUEST_ENV_VAR: request.to_json()}
    if os.name == "posix":
        os.execve(sys.executable, _build_server_command(port), environment)
    return subprocess.call(_build_server_command(port), env=environment)


def _start_background_server() -> str:
    """Start a server that outlives this process, and return its URL."""
    log_path = _get_state_directory() / "server.log"
    _write_private_file(log_path, "")
    with log_path.open("ab") as log:
        process = subprocess.Popen(
            _build_server_command(),
            env=_SINGLE_HEAP_ENVIRONMENT | dict(os.environ) | {REQUEST_ENV_VAR: ""},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    _background_servers.append(process)
    deadline = time.monotonic() + _START_TIMEOUT_SECONDS
    while (base_url := find_server_url()) is None:
        if process.poll() is not None or time.monotonic() > deadline:
            process.kill()
            raise InputError(f"The dashboard did not start. See {log_path}, or start it with `pbo`.")
        time.sleep(0.1)
    print(f"Started the dashboard as process {process.pid}. It runs until you end that process.", file=sys.stderr)
    return base_url


def show_study(study: Study, open_browser: bool) -> str:
    """Save `study` to the library, open it on a running server or else a new one, and return a login link."""
    save_study(study)
    return open_dashboard(find_server_url() or _start_background_server(), LoginRequest(study.id), open_browser)
