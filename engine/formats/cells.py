"""What the text in one cell of a table is."""

import re

_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
DATE = (
    r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.](?:\d{4}|\d{2})"
    rf"|\d{{1,2}}[- ](?:{_MONTH})[a-z]*[- ](?:\d{{4}}|\d{{2}})|(?:{_MONTH})[a-z]* \d{{1,2}},? \d{{4}}"
)
MOMENT = re.compile(
    rf"(?:(?P<date>{DATE}|(?:19|20)\d{{6}}(?=[T_ ]\d))(?P<gap>[T_ ,]*))?"
    r"(?:(?P<clock>\d{1,2}(?::\d\d){1,2}|(?<=\d[T_ ])\d{6})(?P<fraction>[.,:]\d+)?(?P<half> ?[AP]M)?"
    r"(?P<zone> ?(?:Z|[+-]\d\d:?\d\d|[+-]\d\d|(?-i:[A-Z]{3,4})))?)?",
    re.IGNORECASE,
)
_SIZE = r"(\d+([.,]\d*)?|[.,]\d+|\d{1,3}([.,'\s]\d{3})+([.,]\d*)?)([ed][+-]?\d+)?"
# Spreadsheets also write negative numbers as (1.5) and 1.5-.
_NUMBER = re.compile(rf"[+\-−]?{_SIZE}|\({_SIZE}\)|{_SIZE}-", re.IGNORECASE)
# Matched in any letter case.
NO_VALUE = ("", "nan", "na", "n/a", "#n/a", "null", "none", "bad", "-", "--", "#value!", "#div/0!", "inf", "-inf")
_TIME_NAME = re.compile(
    r"(?:(?:utc|gps|local|sample|sim|simulation|elapsed|relative|unix|epoch|pmu)[ _]?)?"
    r"(?:t|tout|b:tnow|ts|time|times|time[ _]?stamps?|date|date[ _/&]*(?:and )?time|sec|secs|seconds?|epoch|soc|utc"
    r"|domain|zeit|datum|uhrzeit|temps|heure|tiempo|fecha|hora|tempo|время|时间)"
    r"(?:[ _]?(?:utc|gmt|local|s|sec|ms|us|ns|vector|vec))?(?:\s*[(\[].*[)\]]| in \w+)?",
    re.IGNORECASE,
)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_moment(cell: str) -> bool:
    """A date, a time of day, or both."""
    return bool(cell and MOMENT.fullmatch(cell))


def is_value(cell: str) -> bool:
    return is_number(cell) or is_moment(cell)


def is_blank(cell: str) -> bool:
    return cell.lower() in NO_VALUE


def is_time_name(cell: str) -> bool:
    return bool(_TIME_NAME.fullmatch(cell.strip("#%_ ")))
