"""The serving benchmark, which measures every way in and sets labwatt beside other servers."""
