"""Registration of two views of a film, and boxes moved from one to the other."""
