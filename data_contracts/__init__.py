"""What each kind of dataset must satisfy before it is published."""
