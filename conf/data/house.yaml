# Five homes: size in square feet, and price
