"""scikit-learn estimators that can be used without the rest of labwatt."""
