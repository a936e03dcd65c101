"""FiftyOne. Each stored dataset has a FiftyOne dataset, called its view here, which is updated in place.

Tags and drawn boxes are copied into the store, so they outlive FiftyOne's database.
"""
