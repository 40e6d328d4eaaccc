"""Try one op over block sizes, warps and stages, to see which suit the card."""
