"""FiftyOne. Its database is only a view: all that it shows, tags included, is kept in the store."""
