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


@mark.parametrize("cores", [0.06, 0.13, 0.19])
@mark.parametrize("first_joules", [10 + 9, 10 + 12, 10 + 15])
def test_a_light_load_corrects_a_first_price_that_was_misread(cores, first_joules):
    curve = PowerCurve(None)
    curve.add(1, first_joules, 0.8)
    for load in [0.005] * 5 + [cores] * 20:
        curve.add(1, 10 + 15 * load, load)
    watts = cores * curve.joules_per_cpu_second(curve.idle_watts())
    assert watts == approx(15 * cores, abs=0.1)


def test_a_light_load_is_priced_where_it_lies_on_a_curve_that_bends():
    curve = PowerCurve(20)
    for cores in [1] + [0.1] * 10:
        curve.add(1, 20 + 25 * cores**0.7, cores)
    assert 0.1 * curve.joules_per_cpu_second(20) == approx(25 * 0.1**0.7)


@mark.parametrize("screen_watts", [-3, 3])
def test_a_screen_that_goes_on_or_off_is_not_charged_to_a_light_load(screen_watts):
    curve = PowerCurve(10)
    curve.add(1, 25, 1)
    for _ in range(20):
        curve.add(1, 10 + screen_watts + 15 * 0.06, 0.06)
    assert curve.joules_per_cpu_second(10) == 15
