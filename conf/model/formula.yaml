# Arithmetic on columns and parameters, such as a*exp(-k*t)+c
_target_: regjax.models.families.TypedFormula
formula: null
