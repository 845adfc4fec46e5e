# A steady decay, from lr down to lr * end at the last step
end: 1.0e-10
