"""Statistical constants that several packages use."""

# The 97.5% quantile of the standard normal distribution: the half-width of a 95% range, in standard deviations.
NORMAL_QUANTILE_975 = 1.959963984540054
# The standard deviation of a normal distribution, in median absolute deviations.
MAD_TO_STD = 1.4826
