"""The model of Xiao & He: Y = Xβ + ε with ε ~ N(0, LLᵀ), where X is an intercept beside the trend columns.

In array shapes, p is the number of columns of X and D is the number of variables.
"""
