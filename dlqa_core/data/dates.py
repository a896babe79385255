"""A date is an ordered value, whether a column holds it as a date or as text."""

import warnings

import pandas as pd
from pandas.tseries.api import guess_datetime_format


def parse_dates(text: pd.Series) -> pd.Series | None:
    """Return a column of text as dates, or None unless every value is one. Like pandas, it tries the month first."""
    first = text.first_valid_index()
    if first is None:
        return None
    with warnings.catch_warnings(action="ignore"):  # that the day comes first after all
        guesses = [guess_datetime_format(str(text[first]).strip(), dayfirst=each) for each in (False, True)]
    for guess in guesses:
        if guess and "%Y" in guess and any(month in guess for month in ("%m", "%b", "%B")):
            layout = "ISO8601" if guess.startswith("%Y-%m") else guess
            dates = pd.to_datetime(text.str.strip(), format=layout, errors="coerce", utc="%z" in guess)
            if dates.count() == text.count():
                return dates
    return None
