"""Diabetes against obesity in US counties. The join on FIPS keeps an unusual ninth of them.

Usage: diabetes.py diabetes.csv obesity.csv

The files hold 2018 county percentages from the CDC's US Diabetes Surveillance System (public
domain), https://gis.cdc.gov/grasp/diabetes/DiabetesAtlas.html, with the columns FIPS and
`% DIABETIC` or `% OBESE`.
"""

from common import files, save

import regjax

fit = regjax.fit("% OBESE", "% DIABETIC", path=files(2, __doc__), key="FIPS")
print(fit)
save(fit.plot())
