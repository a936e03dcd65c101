"""What the flows of both jobs share: their data so far, their report and their summary."""
