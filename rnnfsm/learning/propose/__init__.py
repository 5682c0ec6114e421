"""Ways to label the rows with states, and to improve such labels."""
