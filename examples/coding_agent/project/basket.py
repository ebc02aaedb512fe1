def total(prices, percent_off=0):
    """What a basket costs, in cents."""
    return sum(prices) - percent_off
