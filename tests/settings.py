"""The product's settings, in a scratch data folder."""

import atexit
import os
import shutil
import tempfile

_scratch = tempfile.mkdtemp(prefix="oscweb-tests-")
atexit.register(shutil.rmtree, _scratch, ignore_errors=True)
os.environ["OSCWEB_DATA_DIR"] = _scratch

from oscweb.settings import *  # noqa: E402, F403
from oscweb.settings import DATA_DIR, DATABASES  # noqa: E402

if "sqlite" in DATABASES["default"]["ENGINE"]:
    # A file, so that threads and workers meet the locking that users do.
    DATABASES["default"]["TEST"] = {"NAME": DATA_DIR / "oscweb.sqlite3"}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
