"""Recognizing a full disk. Jobs' processes import this, so it needs no Django."""

import errno


def is_full_disk(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
