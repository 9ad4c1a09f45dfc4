"""Every feature at one hour, computed slowly from its definition, to check the fast code."""

import math
from collections import Counter
from itertools import combinations, pairwise

import numpy as np

NAN = math.nan


def features_at(hour, history, signs):
    """Returns the features by name. Those that cannot be known yet are left out."""
    features, days = {"(hours)": hour}, {}
    for sign in signs:
        known = np.isin(history.columns, sign.fields) & (history.hours <= hour)
        times, values = history.hours[known], history.values[known]
        own = {"readings per hour": len(times) / hour} if sign.pace != "fixed" else {}
        if len(times):
            own["last"] = values[-1]
            own |= {f"is {level:g}": float(values[-1] == level) for level in sign.levels}
        if len(times) and sign.pace != "fixed":
            own |= summary(times, values)
            own |= {"first": values[0], "change": values[-1] - values[0]}
            own["hours since read"] = hour - times[-1]
        if sign.pace in ("charted", "monitored"):
            means = [recent(times, values, end, 1)["mean"] for end in range(hour - 23, hour + 1)]
            days[sign.name] = np.array([mean for mean in means if not math.isnan(mean)])
            own |= last_day(times, values, hour, days[sign.name])
        if sign.pace == "monitored":
            own |= spectrum(times, values, hour)
        features |= {f"{sign.name}: {measure}": value for measure, value in own.items()}
    for one, other in combinations(list(days)[:6], 2):
        shared = min(len(days[one]), len(days[other]))
        if shared >= 8:
            products = standard(days[one][-shared:]) * standard(days[other][-shared:])
            features[f"{one} and {other}: correlation over 24 h"] = products.mean()
    return features


def summary(times, values):
    found = {"min": values.min(), "max": values.max(), "mean": values.mean()}
    if len(values) > 1:
        found["spread"] = values.std()
    if times.var() > 0.05:
        found["trend"] = np.polyfit(times, values, 1)[0]
    return found


def recent(times, values, end, hours):
    """Summarises the hours up to `end`. If they have no reading, the last one before stands."""
    hour_of = np.maximum(np.ceil(times), 1)
    inside = (hour_of > end - hours) & (hour_of <= end)
    if inside.any():
        return summary(times[inside], values[inside]) | {"total": values[inside].sum()}
    earlier = values[hour_of <= end]
    last = earlier[-1] if len(earlier) else NAN
    return {"min": last, "max": last, "mean": last, "total": 0 * last}


def last_day(times, values, hour, hourly_means):
    found = {"mean over 12 h": recent(times, values, hour, 12)["mean"]}
    for ago in range(0, 24, 4):
        for measure, value in recent(times, values, hour - ago, 4).items():
            if measure in ("min", "max", "mean"):
                found[f"{measure} {ago}-{ago + 4} h ago"] = value
    day = recent(times, values, hour, 24)
    if len(hourly_means) >= 8:
        scores = standard(hourly_means)
        day |= {"skewness": np.mean(scores**3), "kurtosis": np.mean(scores**4)}
        day["approximate entropy"] = regularity(scores, 2) - regularity(scores, 3)
        day["fluctuation exponent"] = fluctuation_exponent(scores)
        day |= co_occurrence(scores)
    return found | {f"{measure} over 24 h": value for measure, value in day.items()}


def standard(values):
    is_flat = values.std() <= 1e-9 * abs(values.mean())
    return 0 * values if is_flat else (values - values.mean()) / values.std()


def regularity(scores, length):
    runs = np.array([scores[start : start + length] for start in range(len(scores) - length + 1)])
    return np.mean([math.log(np.mean(np.abs(runs - run).max(1) <= 0.2)) for run in runs])


def fluctuation_exponent(scores):
    lengths, walk, variances = (4, 6, 8, 12), scores.cumsum(), []
    if len(walk) < max(lengths):
        return NAN
    for length in lengths:
        x, boxes = np.arange(length), walk[len(walk) % length :].reshape(-1, length)
        residuals = [box - np.polyval(np.polyfit(x, box, 1), x) for box in boxes]
        variances.append(np.mean(np.square(residuals)))
    if min(variances) <= 1e-9:
        return NAN
    return np.polyfit(np.log(lengths), np.log(np.sqrt(variances)), 1)[0]


def co_occurrence(scores):
    levels = np.digitize(scores + 1e-9, [-1.5, -0.5, 0.5, 1.5])
    shares = {pair: n / (len(levels) - 1) for pair, n in Counter(pairwise(levels)).items()}
    return {
        "energy": sum(share**2 for share in shares.values()),
        "inertia": sum((i - j) ** 2 * share for (i, j), share in shares.items()),
        "homogeneity": sum(share / (1 + (i - j) ** 2) for (i, j), share in shares.items()),
    }


def spectrum(times, values, hour):
    inside = times > hour - 300 / 3600
    if inside.sum() < 240:
        return {}
    even = np.interp(hour + np.arange(-299, 1) / 3600, times[inside], values[inside])
    taper, hertz = np.hanning(300), np.fft.rfftfreq(300)
    power = 2 * np.abs(np.fft.rfft((even - even.mean()) * taper)) ** 2 / (300 * np.sum(taper**2))
    low = power[(hertz >= 0.04) & (hertz < 0.15)].sum()
    high = power[(hertz >= 0.15) & (hertz < 0.4)].sum()
    return {
        "low-frequency power": low,
        "high-frequency power": high,
        "ratio of low to high": low / high,
    }
