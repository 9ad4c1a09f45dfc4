import random

from pytest import approx, mark

from labwatt.energy.power_curve import PowerCurve


def test_idle_is_found_under_a_load_that_never_stops():
    curve, noise = PowerCurve(None), random.Random(0)
    for _ in range(200):
        cores = noise.uniform(1, 3)
        curve.add(1, (10 + 15 * cores) * noise.gauss(1, 0.02), cores)
    assert curve.idle_watts() == approx(10, rel=0.1)


def test_idle_outlasts_a_busy_day_on_a_curve_that_bends():
    curve = PowerCurve(None)
    for cores in [0.0] * 10 + [1, 2, 4, 8, 16] * 20_000:
        curve.add(1, 20 + 25 * cores**0.7, cores)
    assert curve.idle_watts() == approx(20, rel=0.05)


def test_one_load_alone_says_nothing_of_idle():
    curve = PowerCurve(None)
    for _ in range(50):
        curve.add(1, 25, 1)
    assert curve.idle_watts() is None


def test_the_price_follows_the_last_busy_window_and_ignores_quiet_noise():
    curve = PowerCurve(10)
    curve.add(1, 30, 1)
    curve.add(1, 34, 2)
    curve.add(1, 11, 0.01)
    assert curve.joules_per_cpu_second(10) == 12


@mark.parametrize("cores", [0.11, 0.13, 0.19])
@mark.parametrize("first_joules", [10 + 9, 10 + 12, 10 + 15])
def test_a_light_load_corrects_a_first_price_that_was_misread(cores, first_joules):
    curve = PowerCurve(None)
    curve.add(1, first_joules, 0.8)
    for load in [0.005] * 5 + [cores] * 20:
        curve.add(1, 10 + 15 * load, load)
    watts = cores * curve.joules_per_cpu_second(curve.idle_watts())
    assert watts == approx(15 * cores, abs=0.1)


@mark.parametrize("other_watts", [-3, -0.5, 1, 3])
@mark.parametrize(("cores", "most_error"), [(0.06, 0), (0.13, 5)])
def test_a_screen_or_a_wrong_idle_power_cannot_take_over_the_price(cores, most_error, other_watts):
    curve = PowerCurve(10)
    curve.add(1, 25, 1)
    for _ in range(20):
        curve.add(1, 10 + other_watts + 15 * cores, cores)
    assert curve.joules_per_cpu_second(10) == approx(15, abs=most_error + 1e-9)


@mark.parametrize("cores", [0.04, 0.06, 0.13])
def test_noise_in_the_meter_and_the_cpu_ticks_leaves_a_light_load_its_price(cores):
    curve, noise = PowerCurve(None), random.Random(0)
    curve.add(1, 10 + 15 * 0.8, 0.8)
    prices = []
    for load in [0.01] * 3 + [cores] * 200:
        curve.add(1, 10 + 15 * load + noise.gauss(0, 0.3), load + noise.choice([-0.01, 0, 0.01]))
        prices.append(curve.joules_per_cpu_second(curve.idle_watts()))
    assert prices[30:] == approx([15] * len(prices[30:]), rel=0.15)


def test_a_busy_neighbour_ends_the_correction_at_once():
    curve = PowerCurve(10)
    for cores, joules_per_cpu_second in [(1, 15)] + [(0.13, 18)] * 20 + [(2, 12)]:
        curve.add(1, 10 + joules_per_cpu_second * cores, cores)
    assert curve.joules_per_cpu_second(10) == 12
