"""Sky positions and times, where FITS headers give them."""

import re
import warnings
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from pinprick.core.arrays import Array

_MJD_EPOCH = datetime(1858, 11, 17)
_JD_OF_MJD_EPOCH = 2400000.5
_WCS_NUMBER = re.compile(r"(CRVAL|CRPIX|CDELT|CROTA|CD|PC|PV)\d.*|EQUINOX")
_TIME_KEYS = ("TIME-OBS", "UTC-OBS", "UTCSTART", "UT", "UTSTART", "UT-OBS")


def mid_exposure(header: Mapping[str, Any]) -> str:
    """ISO 8601, in the header's own time scale, which is nearly always UTC; empty if it gives no time of day."""
    date = str(header.get("DATE-OBS", "")).strip()
    clock = next((str(header[key]).strip() for key in _TIME_KEYS if ":" in str(header.get(key, ""))), None)
    try:
        half = timedelta(seconds=float(header.get("EXPTIME", header.get("EXPOSURE", 0))) / 2)
        if "MJD-AVG" in header:
            moment = _MJD_EPOCH + timedelta(float(header["MJD-AVG"]))
        elif "T" in date or (date and clock):
            moment = datetime.fromisoformat(date if "T" in date else f"{date}T{clock}") + half
        elif "MJD-OBS" in header:
            moment = _MJD_EPOCH + timedelta(float(header["MJD-OBS"])) + half
        else:
            moment = _MJD_EPOCH + timedelta(float(header["JD"]) - _JD_OF_MJD_EPOCH) + half
    except (KeyError, TypeError, ValueError, OverflowError):
        return ""
    return (moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment).isoformat(timespec="milliseconds")


def sky_positions(header: Any, xy: Array) -> Array:
    """Right ascension and declination in degrees; NaN without a celestial solution."""
    from astropy.wcs import WCS

    header = header.copy()
    try:
        # Some pipelines write the solution's numbers as text, which astropy would pass over in silence.
        for key in [key for key in header if _WCS_NUMBER.fullmatch(key) and isinstance(header[key], str)]:
            header[key] = float(header[key].lstrip("J"))
        with warnings.catch_warnings(action="ignore"):
            solution = WCS(header, naxis=2)
            if solution.has_celestial:
                place = solution.pixel_to_world(*(xy - 0.5).T).icrs
                return np.column_stack([place.ra.deg, place.dec.deg])
    except (ValueError, MemoryError):  # wcslib reports a bad solution as either
        pass
    return np.full(xy.shape, np.nan)


def sky_columns(headers: Mapping[int, Any], frames: Array, xy: Array) -> dict[str, Array]:
    """Those of `ra`, `dec` and `time` that the headers of the frames give."""
    places, times = np.full(xy.shape, np.nan), np.full(len(xy), "", "U23")
    for frame in set(frames.tolist()) & set(headers):
        rows = frames == frame
        places[rows] = sky_positions(headers[frame], xy[rows])
        # A cube's header has the time of its first plane only.
        times[rows] = mid_exposure(headers[frame]) if headers[frame].get("NAXIS") == 2 else ""
    columns: dict[str, Array] = {"ra": places[:, 0], "dec": places[:, 1]} if np.isfinite(places).any() else {}
    return columns | ({"time": times} if (times != "").any() else {})
