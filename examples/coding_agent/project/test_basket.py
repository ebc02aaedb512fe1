import unittest

from basket import total


class TotalTest(unittest.TestCase):
    def test_prices_add_up(self):
        self.assertEqual(total([1500, 500]), 2000)

    def test_a_discount_is_a_share_of_the_total(self):
        self.assertEqual(total([1500, 500], percent_off=10), 1800)
