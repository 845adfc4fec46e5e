# Five homes: size in square feet, and price
_target_: regjax.data.builtin.house
