"""The methods that Object Discovery by Request is compared with."""
